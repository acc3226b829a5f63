package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vtmq/vtmq/internal/config"
	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/remote"
)

// newControlCommand makes the subcommand for one row of the command table.
func newControlCommand(command *control.Command) *cobra.Command {
	var server serverFlags
	var asJSON, asYAML bool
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
		if given[field.Name] = new([]string); field.Items {
			continue
		}
		flag := cmd.Flags().VarPF(fieldValue{field, given[field.Name]}, field.Name, "", field.Help)
		if field.Flag {
			flag.NoOptDefVal = "true"
		}
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the broker's reply as JSON")
	if command.Name == control.RulesCommand {
		cmd.Flags().BoolVar(&asYAML, "yaml", false, "print the operators' rules in the config's form, for 'vtmq apply'")
		cmd.MarkFlagsMutuallyExclusive("json", "yaml")
	}
	if command.Name == control.ApplyCommand {
		cmd.ValidArgsFunction = nil
	}
	server.addWithTimeout(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var request control.Request
		if command.Name == control.ApplyCommand {
			if len(args) != 1 {
				return fmt.Errorf("name one file\nUsage: vtmq %s", cmd.Use)
			}
			if err := readItems(args[0], cmd.InOrStdin(), &request); err != nil {
				return err
			}
			args = nil
		}
		request, err := buildRequest(command, request, given, args)
		if err != nil {
			return fmt.Errorf("%w\nUsage: vtmq %s", err, cmd.Use)
		}
		b, err := server.connect(cmd.Context())
		if err != nil {
			return err
		}
		defer b.Close()
		if command.Name == control.UserCommand {
			if err := server.addPassword(cmd, b, &request); err != nil {
				return err
			}
		}
		if command.Name == control.ReplayCommand && !asJSON {
			return server.printRecorded(cmd.Context(), b, request, cmd.OutOrStdout(), cmd.ErrOrStderr())
		}
		raw, reply, err := server.runAllPages(cmd.Context(), b, command.Name, request)
		reply.JoinTenants()
		switch out := cmd.OutOrStdout(); {
		case asJSON && raw != nil:
			fmt.Fprintf(out, "%s\n", raw)
		case err != nil:
		case asYAML:
			printYAML(out, reply)
		default:
			return printReply(out, command, request, reply)
		}
		return err
	}
	return cmd
}

func readItems(path string, stdin io.Reader, into *control.Request) (err error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		stdin = file
	}
	into.Rules, err = config.ReadRules(path, stdin)
	return err
}

// runAllPages is run, but gathers every page of the rules, and waits for traffic to be measured.
func (f *serverFlags) runAllPages(ctx context.Context, b *remote.Broker, command string, request control.Request) ([]byte, control.Reply, error) {
	const measuring = 2 * time.Second
	raw, reply, err := f.run(ctx, b, command, request)
	if err == nil && reply.Traffic != nil && reply.Traffic.Seconds == 0 {
		time.Sleep(measuring)
		return f.run(ctx, b, command, request)
	}
	if command != control.RulesCommand || request.Limit != nil || reply.Cursor == "" {
		return raw, reply, err
	}
	for next := reply; reply.Cursor != ""; reply.Rules, reply.Cursor = append(reply.Rules, next.Rules...), next.Cursor {
		request.Cursor = reply.Cursor
		if raw, next, err = f.run(ctx, b, command, request); err != nil {
			return raw, next, err
		}
	}
	return control.Encode(reply), reply, nil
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
		} else if field.Items {
			words = append(words, "FILE")
		}
	}
	return strings.Join(words, " ")
}

// needsClients reports whether a command needs a client or user. Without one, its rule would apply to the CLI itself.
func needsClients(command *control.Command) bool { return command.Makes != "" && command.ForAll }

// takesFreeText reports whether "1" or "on" can be a real argument of the command, and not a stray value of a flag.
func takesFreeText(command *control.Command) bool {
	return slices.ContainsFunc(command.Fields, func(f control.Field) bool { return f.Positional && (f.Number || f.MayBeEmpty) })
}

func isNumber(arg string) bool {
	_, err := strconv.Atoi(arg)
	return err == nil
}

func isBoolean(arg string) bool {
	return slices.Contains([]string{"true", "false", "yes", "no", "on", "off", "1", "0"}, strings.ToLower(arg))
}

// buildRequest takes the flags, and gives the arguments to the fields that are left. An
// optional field gets one only if that leaves enough for the required ones.
func buildRequest(command *control.Command, request control.Request, given map[string]*[]string, args []string) (_ control.Request, err error) {
	var open []control.Field
	for _, field := range command.Fields {
		if values := *given[field.Name]; len(values) > 0 {
			err = errors.Join(err, request.Set(field, values))
			if at := slices.IndexFunc(args, isNumber); field.Flag && field.Number && at >= 0 && !takesFreeText(command) {
				return request, fmt.Errorf("write --%s=%s, with no space", field.Name, args[at])
			}
			// Taken as an argument, the false of "--open false" would leave the topic open.
			if field.Flag && slices.ContainsFunc(args, isBoolean) && !takesFreeText(command) {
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
	case len(request.Weights) > 0:
		topic := request.Topic
		if len(*given["topic"]) > 0 {
			topic = ""
		}
		if err := checkSplit(topic, request.Weights); err != nil {
			return request, err
		}
	}
	return request, command.Check(&request)
}
