package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq/internal/cluster"
	"github.com/vtmq/vtmq/storage"
)

func newVerifyCommand() *cobra.Command {
	var flags configFlags
	var into string
	cmd := &cobra.Command{
		Use:   "verify [--salvage DIR]",
		Short: "Check a stopped broker's store for damage, and save what can be read",
		Long: "Read a stopped broker's store whole, and report what is damaged. The store is never changed.\n" +
			"The exit code is 1 if there is damage, unless --salvage has made a new store.",
		Example: "  vtmq verify --data /var/lib/vtmq\n  vtmq verify --data /var/lib/vtmq --salvage saved",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := flags.read()
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("salvage") {
				return salvage(cmd.OutOrStdout(), c.Storage.Dir, into)
			}
			report, err := storage.Verify(c.Storage.Dir)
			if err != nil {
				return err
			}
			if printReport(cmd.OutOrStdout(), report); report.Damaged() {
				return fmt.Errorf("the store in %s is damaged; restore a backup, or add --salvage DIR to save what can be read", c.Storage.Dir)
			}
			return nil
		},
	}
	flags.addStorage(cmd)
	cmd.Flags().StringVar(&into, "salvage", "", "write all that can be read to a new store in this `folder`")
	return cmd
}

func salvage(out io.Writer, dir, into string) error {
	if into == "" {
		return errors.New("--salvage needs the folder for the new store")
	}
	if err := cluster.CheckFreshFolder(into); err != nil {
		return err
	}
	report, err := storage.Salvage(dir, into, slog.New(slog.NewTextHandler(os.Stderr, nil)))
	if err != nil {
		return err
	}
	printReport(out, report)
	fmt.Fprintf(out, "saved what is readable; start it with 'vtmq serve --data %s'\n", printable(into))
	return nil
}

func printReport(out io.Writer, r storage.Report) {
	for _, finding := range r.Findings {
		fmt.Fprintln(out, "damaged: ", printable(finding.String()))
	}
	for _, loss := range r.Losses {
		fmt.Fprintln(out, "lost:    ", printable(loss))
	}
	if r.Uncertain {
		fmt.Fprintln(out, "unknown:  anything that only the damaged parts held is gone, and an older rule or value may stand in its place")
	}
	fmt.Fprintf(out, "readable: %d rules, %d sessions, %d retained values, %d queued messages\n", r.Rules, r.Sessions, r.Retained, r.Queued)
	if !r.Damaged() {
		fmt.Fprintln(out, "no damage found")
	}
}
