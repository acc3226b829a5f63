package main

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vtmq/vtmq/internal/suggest"
)

// commandSynonyms are words that people may try for a command, for which the CLI suggests its name.
var commandSynonyms = map[string][]string{
	"forward": {"rename", "move", "mv"},
	"rules":   {"list", "ls"},
	"remove":  {"delete", "rm"},
	"push":    {"webhook"},
	"serve":   {"start", "run"},
	"import":  {"migrate", "convert"},
}

// suggestFlag offers the nearest flag for one that the command does not have.
func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if unknown.GetSpecifiedShortnames() != "" {
		return fmt.Errorf("unknown flag %q; 'vtmq help%s' lists the flags, which begin with --",
			"-"+unknown.GetSpecifiedShortnames(), strings.TrimPrefix(cmd.CommandPath(), "vtmq"))
	}
	var known []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { known = append(known, "--"+f.Name) })
	return suggest.Unknown("flag", "--"+unknown.GetSpecifiedName(), known)
}

// arguments accepts from least to most arguments, and otherwise shows the usage.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing\nUsage: %s %s", cmd.Parent().CommandPath(), cmd.Use)
		case len(args) > most:
			return fmt.Errorf("%q is one argument too many\nUsage: %s %s", args[most], cmd.Parent().CommandPath(), cmd.Use)
		}
		return nil
	}
}

var (
	joinedWeights = regexp.MustCompile(`=[0-9.]+[,; ]`)
	loneWeight    = regexp.MustCompile(`^[^/]+=[0-9.]+$`)
)

// checkSplit refuses two mistakes that would make a valid split, of the wrong topic or among the
// wrong clients. topic is empty if it was given by its flag.
func checkSplit(topic string, weights map[string]float64) error {
	if loneWeight.MatchString(topic) {
		return fmt.Errorf("the topic comes first, and %q looks like a weight; if it is the topic, give it as --topic", topic)
	}
	for _, client := range slices.Sorted(maps.Keys(weights)) {
		if joinedWeights.MatchString(client) {
			return fmt.Errorf("%q would be one client ID; give each weight as an argument of its own, such as b1=80 b2=20", client)
		}
	}
	return nil
}
