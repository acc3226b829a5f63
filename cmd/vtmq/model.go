package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq/semantic/embedding"
	"github.com/vtmq/vtmq/semantic/embedding/hub"
)

func newModelCommand() *cobra.Command {
	var to string
	get := &cobra.Command{
		Use:   "get [NAME] [--to DIR]",
		Short: "Download a model from Hugging Face",
		Long: "Download a sentence-embedding model from Hugging Face, and verify its checksums. The default is\n" +
			embedding.DefaultModel + " (480 MB), which a broker then uses\n" +
			"from its next start. Run it again to go on after an interruption, or to repair a damaged model.\n" +
			"It obeys HF_HOME, HF_HUB_CACHE, HF_ENDPOINT, HF_TOKEN and HF_HUB_OFFLINE.",
		Example: "  vtmq model get\n  vtmq model get sentence-transformers/all-MiniLM-L6-v2 --to /etc/vtmq/model",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("to") && to == "" {
				return errors.New("--to needs a folder")
			}
			model, err := embedding.Get(cmd.Context(), append(args, "")[0], to, showProgress(cmd.ErrOrStderr()))
			if err != nil {
				return err
			}
			return printModel(cmd.OutOrStdout(), model, to != "")
		},
	}
	get.Flags().StringVar(&to, "to", "", "`DIR` for the model's files, which can be copied to a machine with no network (default: Hugging Face's cache)")
	cmd := &cobra.Command{
		Use: "model", Short: "Download the model that lets the broker route by what a message means",
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(get)
	return cmd
}

// showProgress names each file, and draws a bar for it on a terminal.
func showProgress(out io.Writer) hub.Progress {
	var current string
	var bar *progressbar.ProgressBar
	return func(file string, done, size int64) {
		if file != current {
			fmt.Fprintf(out, "fetching %s (%s)\n", file, humanize.Bytes(uint64(size)))
			current, bar = file, newProgressBar(out, size, !hub.IsSet("HF_HUB_DISABLE_PROGRESS_BARS"))
		}
		_ = bar.Set64(done) // a bar that cannot be drawn does not spoil the download
	}
}

func printModel(out io.Writer, model *embedding.Model, byFolder bool) error {
	folder, err := filepath.Abs(model.Folder())
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s is in %s, and its checksums are right\n", model.ID(), printable(folder))
	switch {
	case byFolder:
		fmt.Fprintf(out, "to use it, set semantic.model to %s and restart the broker\n", printable(folder))
	case model.Name() != embedding.DefaultModel:
		fmt.Fprintf(out, "to use it, set semantic.model to %s and restart the broker\n", model.Name())
	default:
		fmt.Fprintln(out, "a broker that this user runs will use it from its next start")
	}
	return nil
}
