package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vtmq/vtmq/internal/control"
)

// newControlCommand makes the subcommand for one row of the command table.
func newControlCommand(command *control.Command) *cobra.Command {
	var server serverFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:               usage(command),
		Short:             command.Summary,
		Long:              strings.TrimSpace(command.Summary + ".\n" + command.Help),
		Example:           "  " + strings.ReplaceAll(command.Example, "\n", "\n  "),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	given := map[string]*[]string{}
	for _, field := range command.Fields {
		given[field.Name] = new([]string)
		flag := cmd.Flags().VarPF(fieldValue{field, given[field.Name]}, field.Name, "", field.Help)
		if field.Flag {
			flag.NoOptDefVal = "true"
		}
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the broker's reply as JSON")
	server.addWithTimeout(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request, err := buildRequest(command, given, args)
		if err != nil {
			return fmt.Errorf("%w\nUsage: vtmq %s", err, cmd.Use)
		}
		b, err := server.connect(cmd.Context())
		if err != nil {
			return err
		}
		defer b.Close()
		raw, reply, err := server.run(cmd.Context(), b, command.Name, request)
		switch {
		case asJSON && raw != nil:
			fmt.Fprintf(cmd.OutOrStdout(), "%s\n", raw)
		case err == nil:
			return printReply(cmd.OutOrStdout(), command, reply)
		}
		return err
	}
	return cmd
}

// A fieldValue gathers the values of one flag.
type fieldValue struct {
	field  control.Field
	values *[]string
}

func (v fieldValue) String() string { return strings.Join(*v.values, ", ") }

func (v fieldValue) Set(text string) error {
	*v.values = append(*v.values, text)
	return nil
}

func (v fieldValue) Type() string {
	if v.field.Flag {
		return "bool"
	}
	return strings.ToUpper(v.field.Name)
}

func usage(command *control.Command) string {
	words := []string{command.Name}
	if needsClients(command) {
		words = append(words, "(--client CLIENT | --user USER)")
	}
	for _, field := range command.Fields {
		word := strings.ToUpper(field.Name)
		if field.List {
			word += "..."
		}
		if !field.Required {
			word = "[" + word + "]"
		}
		if field.Positional {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

// needsClients is true of the rules that, with no client or user, would be the CLI's own.
func needsClients(command *control.Command) bool { return command.Makes != "" && command.ForAll }

func isTruthWord(arg string) bool {
	return slices.Contains([]string{"true", "false", "yes", "no", "on", "off", "1", "0"}, strings.ToLower(arg))
}

// buildRequest takes the flags, and gives the arguments to the fields that are left. An
// optional field gets one only if that leaves enough for the required ones.
func buildRequest(command *control.Command, given map[string]*[]string, args []string) (request control.Request, err error) {
	var open []control.Field
	for _, field := range command.Fields {
		if values := *given[field.Name]; len(values) > 0 {
			err = errors.Join(err, request.Set(field, values))
			// Taken as an argument, the false of "--open false" would leave the topic open.
			if field.Flag && slices.ContainsFunc(args, isTruthWord) {
				return request, fmt.Errorf("write --%s=true or --%[1]s=false, with no space", field.Name)
			}
		} else if other := given[field.Unless]; field.Positional && (other == nil || len(*other) == 0) {
			open = append(open, field)
		}
	}
	for i, field := range open {
		required := len(slices.DeleteFunc(slices.Clone(open[i+1:]), func(f control.Field) bool { return !f.Required }))
		if len(args) == 0 || !field.Required && len(args) <= required {
			continue
		}
		count := 1
		if field.List {
			count = len(args)
		}
		err, args = errors.Join(err, request.Set(field, args[:count])), args[count:]
	}
	switch {
	case err != nil:
		return request, err
	case len(args) > 0:
		return request, fmt.Errorf("%q is one argument too many", args[0])
	case needsClients(command) && request.Client == "" && request.User == "":
		return request, errors.New("give --client or --user; '*' means every client")
	}
	return request, command.Check(&request)
}
