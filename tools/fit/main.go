// Command fit fits the model in package ranker to a folder of suites, and prints it as Go source:
//
//	go run ./tools/fit -o semantic/ranker/fitted.go DIR
//
// With -validate it reports instead how such models do on topics and on suites that they were
// not fitted on. Every random choice is seeded, so a run can be repeated.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/tools/eval"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "fit:", err)
		os.Exit(1)
	}
}

func run() error {
	output := flag.String("o", "", "write the model to this `file`")
	validating := flag.Bool("validate", false, "report on held-out topics and suites")
	accept := flag.Float64("accept", 0.7, "the least `chance` at which a topic is chosen")
	flag.Parse()
	if flag.NArg() != 1 || (*output == "") != *validating {
		return errors.New("usage: fit [-accept CHANCE] (-o FILE | -validate) DIR")
	}
	suites, err := eval.Load(flag.Arg(0))
	if err != nil {
		return err
	}
	f := fitter{analyzer: semantic.NewAnalyzer(nil), accept: *accept}
	if *validating {
		return f.validate(os.Stdout, suites)
	}
	code, err := source(f.fit(suites))
	if err != nil {
		return err
	}
	return os.WriteFile(*output, code, 0o644)
}
