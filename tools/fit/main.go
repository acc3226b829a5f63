// Command fit fits the two models in package ranker to a folder of suites, and writes them as Go source:
//
//	go run ./tools/fit -o semantic/ranker DIR
//
// With -validate it reports instead how such models do on topics and on suites that they were
// not fitted on. Every random choice is seeded, so a run can be repeated.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/vtmq/vtmq/semantic/embedding"
	"github.com/vtmq/vtmq/tools/eval"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "fit:", err)
		os.Exit(1)
	}
}

func run() error {
	output := flag.String("o", "", "write the rankers to this `folder`")
	validating := flag.Bool("validate", false, "report on held-out topics and suites")
	model := flag.String("model", embedding.DefaultModel, "a fetched model's `name`, a folder, or off to validate the words alone")
	flag.Parse()
	if flag.NArg() != 1 || (*output == "") != *validating {
		return errors.New("usage: fit [-model NAME] (-o FOLDER | -validate) DIR")
	}
	suites, err := eval.Load(flag.Arg(0))
	if err != nil {
		return err
	}
	matcher, err := eval.OpenMatcher(nil, *model)
	switch f := (fitter{matcher}); {
	case err != nil:
		return err
	case *validating:
		return f.validate(os.Stdout, suites)
	case !matcher.HasModel():
		return errors.New("-o needs a model, since it writes both rankers")
	default:
		return write(*output, f.fit(suites))
	}
}
