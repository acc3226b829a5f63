package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq/internal/cluster"
	"github.com/vtmq/vtmq/storage"
)

func newRestoreCommand() *cobra.Command {
	var flags configFlags
	cmd := &cobra.Command{
		Use:     "restore FILE",
		Short:   "Make a store from a backup",
		Long:    "Make a store from a backup, in a folder that holds none. FILE can be - for standard input.",
		Example: "  vtmq restore vtmq.backup --data restored\n  vtmq serve --data restored",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := flags.read()
			if err != nil {
				return err
			}
			if err := cluster.CheckFreshFolder(c.Storage.Dir); err != nil {
				return err
			}
			backup := os.Stdin
			if args[0] != "-" {
				if backup, err = os.Open(args[0]); err != nil {
					return err
				}
				defer backup.Close()
			}
			if err := storage.Restore(c.Storage.Dir, backup, slog.New(slog.NewTextHandler(os.Stderr, nil))); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "restored into", printable(c.Storage.Dir))
			return nil
		},
	}
	flags.addStorage(cmd)
	return cmd
}
