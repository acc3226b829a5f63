package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq/internal/control"
)

func newBackupCommand() *cobra.Command {
	var server serverFlags
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a running broker's rules, sessions, queues and retained values",
		Long: "Save the store of a running broker as it is at one moment. Traffic goes on meanwhile.\n" +
			"FILE is replaced only once the backup is whole; - is standard output.",
		Example: "  vtmq backup vtmq.backup\n  vtmq backup - | gzip > vtmq.backup.gz",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "-" {
				_, err := server.download(cmd.Context(), cmd.OutOrStdout())
				return err
			}
			size, err := server.downloadFile(cmd.Context(), args[0])
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "saved %s to %s\n", humanize.Bytes(size), printable(args[0]))
			}
			return err
		},
	}
	server.addWithTimeout(cmd)
	return cmd
}

func (f *serverFlags) downloadFile(ctx context.Context, path string) (uint64, error) {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".part")
	if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name())
	size, err := f.download(ctx, file)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return 0, err
	}
	return size, os.Rename(file.Name(), path)
}

func (f *serverFlags) download(ctx context.Context, to io.Writer) (size uint64, err error) {
	b, err := f.connect(ctx)
	if err != nil {
		return 0, err
	}
	defer b.Close()
	for cursor := ""; ; {
		_, reply, err := f.run(ctx, b, control.BackupCommand, control.Request{Cursor: cursor})
		if err == nil {
			_, err = to.Write(reply.Data)
		}
		if reply.Note != "" {
			fmt.Fprintln(os.Stderr, "warning:", printable(reply.Note))
		}
		if size, cursor = size+uint64(len(reply.Data)), reply.Cursor; err != nil || cursor == "" {
			return size, err
		}
	}
}
