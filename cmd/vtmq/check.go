package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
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
			s, err := flags.load()
			switch {
			case err != nil:
				return err
			case s.File == "":
				return errors.New("there is no " + defaultConfigFile + " here; name the file to check")
			}
			if err := s.CheckRules(); err != nil {
				return err
			}
			if users := s.operatorsWithoutLogin(); len(users) > 0 {
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: %s: %q\n", noLoginWarning, users)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s is valid (listeners: %d, rules: %d)\n", printable(s.File), len(s.Listeners), len(s.Rules))
			return nil
		},
	}
	flags.addAll(cmd)
	return cmd
}
