package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/vtmq/vtmq/internal/broker/inspect"
	"github.com/vtmq/vtmq/internal/broker/replay"
	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/remote"
)

// printRecorded prints each page as it comes, up to the request's limit, or else to the last.
// Only the first note is printed, since each page may have the same.
func (f *serverFlags) printRecorded(ctx context.Context, b *remote.Broker, request control.Request, to, notes io.Writer) error {
	out := bufio.NewWriter(to)
	lines := json.NewEncoder(out)
	lines.SetEscapeHTML(false)
	for hasNoted := false; ; {
		_, reply, err := f.run(ctx, b, control.ReplayCommand, request)
		if reply.Note != "" && !hasNoted {
			hasNoted = true
			fmt.Fprintln(notes, "vtmq:", printable(reply.Note))
		}
		for _, m := range reply.Recorded {
			err = cmp.Or(err, lines.Encode(m))
		}
		if err = cmp.Or(err, out.Flush()); err != nil || reply.Cursor == "" {
			return err
		}
		if request.Cursor = reply.Cursor; request.Limit != nil {
			if *request.Limit -= len(reply.Recorded); *request.Limit <= 0 {
				return nil
			}
		} else if request.Pick == string(replay.Spread) {
			return nil
		}
	}
}

func formatRecording(r *inspect.Recording) string {
	if r.Messages == 0 {
		return "nothing is recorded"
	}
	return fmt.Sprintf("%s in %s, back to %s", english.Plural(int(r.Messages), "message", ""), humanize.Bytes(uint64(r.Bytes)), r.Oldest)
}
