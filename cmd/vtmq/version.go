package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  arguments(0, 0),
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "vtmq %s, built with %s for %s/%s\n", vtmq.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
