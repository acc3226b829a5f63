package main

import (
	"cmp"
	"encoding/json"
	"io"

	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq/tools/eval"
)

func newEvalCommand() *cobra.Command {
	var asJSON, namesOnly bool
	var modelName string
	var flags configFlags
	cmd := &cobra.Command{
		Use:   "eval DIR",
		Short: "Measure routing by meaning on your own topics and messages",
		Long: `Route labelled messages with the code that the broker uses, and report how it did.
No broker is needed, and the config's synonyms and model are used.
DIR holds two files of one JSON object a line, or folders that do:

  topics.jsonl  {"topic": "sensors/temperature", "description": "...", "examples": ["..."]}
  cases.jsonl   {"message": "it is 21 degrees", "topic": "sensors/temperature"}

A description and examples are optional. A case's topic is null where none fits.

  TOP-1      of the cases that have a topic, those where it ranks first
  RIGHT      of all cases, those answered correctly, "none fits" included
  MISROUTED  of all cases, those sent to a wrong topic
  UNROUTED   of all cases, those that have a topic and were sent to none`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := flags.read()
			if err != nil {
				return err
			}
			report, err := evaluate(args[0], c.Semantic.Synonyms, cmp.Or(modelName, c.Semantic.Model), namesOnly)
			if err != nil {
				return err
			}
			if asJSON {
				return printEvalJSON(cmd.OutOrStdout(), report)
			}
			return report.Print(cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the results as JSON")
	cmd.Flags().StringVar(&modelName, "model", "", "a fetched model's `NAME`, a folder, or off (default: semantic.model)")
	cmd.Flags().BoolVar(&namesOnly, "names-only", false, "leave out the topics' descriptions and examples")
	flags.addFile(cmd)
	return cmd
}

func evaluate(dir string, synonyms [][]string, modelName string, namesOnly bool) (eval.Report, error) {
	suites, err := eval.Load(dir)
	if err != nil {
		return eval.Report{}, err
	}
	matcher, err := eval.OpenMatcher(synonyms, modelName)
	if err != nil {
		return eval.Report{}, err
	}
	if namesOnly {
		for i, suite := range suites {
			suites[i] = suite.NamesOnly()
		}
	}
	return eval.Score(matcher, suites), nil
}

func printEvalJSON(out io.Writer, report eval.Report) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}
