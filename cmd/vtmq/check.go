package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq"
)

func newCheckCommand() *cobra.Command {
	var flags configFlags
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Check the config and the files that it names, without starting",
		Long: "Check the config file, its rules, and its password, ACL and certificate files.\n" +
			"No port is opened and the store is not read, so a running broker is not disturbed.",
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				flags.file = args[0]
			}
			options, err := flags.read()
			switch {
			case err != nil:
				return err
			case options.File == "":
				return errors.New("there is no " + defaultConfigFile + " here; name the file to check")
			}
			server, err := vtmq.New(options)
			if err != nil {
				return err
			}
			warnings, err := server.Check()
			if err != nil {
				return err
			}
			for _, warning := range warnings {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s is valid (listeners: %d, rules: %d)\n", printable(options.File), len(options.Listeners), len(options.Rules))
			return nil
		},
	}
	flags.addAll(cmd)
	return cmd
}
