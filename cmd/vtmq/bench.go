package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq/tools/bench"
)

type benchFlags struct {
	server   serverFlags
	duration time.Duration
	runs     int
	json     bool
	pid      int
	answer   string
}

func newBenchCommand() *cobra.Command {
	var flags benchFlags
	cmd := &cobra.Command{
		Use:   "bench [shape...]",
		Short: "Measure any MQTT broker and check what it delivers",
		Long:  benchHelp(),
		Example: `  vtmq bench
  vtmq bench pairs ping --server mqtts://broker.example:8883 --username ann
  vtmq bench fleet --pid "$(pidof mosquitto)" --json`,
		RunE: flags.run,
	}
	for _, shape := range append(bench.Shapes(), bench.VtmqShapes()...) {
		cmd.ValidArgs = append(cmd.ValidArgs, cobra.CompletionWithDesc(shape.Name, shape.Description))
	}
	flags.server.add(cmd)
	cmd.Flags().DurationVar(&flags.duration, "duration", 3*time.Second, "how long to measure each run, after a warm-up")
	cmd.Flags().IntVar(&flags.runs, "runs", 1, "runs of each shape; the median is reported")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print the results as JSON")
	cmd.Flags().IntVar(&flags.pid, "pid", 0, "the broker's process ID on this machine, to report its memory and CPU (Linux)")
	cmd.Flags().StringVar(&flags.answer, answerFlag, "", "")
	cmd.Flags().Lookup(answerFlag).Hidden = true
	return cmd
}

func benchHelp() string {
	var help strings.Builder
	help.WriteString(`Load an MQTT broker with 64-byte messages, as fast as it delivers them, and report
the messages delivered to subscribers a second. The command fails if a message is
lost, reordered or left unacknowledged; duplicates are only reported.
Under an ACL it needs to read and write bench/#.

Shapes (all that the server can take, if none is named):`)
	for _, shape := range bench.Shapes() {
		fmt.Fprintf(&help, "\n  %-9s %s", shape.Name, shape.Description)
	}
	help.WriteString("\n\nShapes for a vtmq broker, only when named (direct reads $SYS/#, and rules need an operator):")
	for _, shape := range bench.VtmqShapes() {
		fmt.Fprintf(&help, "\n  %-9s %s", shape.Name, shape.Description)
	}
	return help.String()
}

func (f *benchFlags) run(cmd *cobra.Command, args []string) error {
	if f.duration <= 0 {
		return fmt.Errorf("--duration is %s, but must be positive", f.duration)
	}
	if f.runs < 1 {
		return fmt.Errorf("--runs is %d, but must be at least 1", f.runs)
	}
	shapes, err := bench.SelectShapes(args, bench.VtmqShapes()...)
	if err != nil {
		return err
	}
	server, err := f.server.endpoint()
	if err != nil {
		return err
	}
	if len(args) == 0 && !server.Secure() {
		shapes = slices.DeleteFunc(shapes, func(s bench.Shape) bool { return s.TLS })
	}
	if f.answer != "" {
		return answerRun(cmd, server, f.answer)
	}

	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	report, err := bench.RunSuite(ctx, shapes, f.runs, bench.Options{
		Server:      server,
		Warmup:      bench.DefaultWarmup,
		Duration:    f.duration,
		PID:         f.pid,
		Progress:    bench.NewProgress(cmd.ErrOrStderr()),
		StartAnswer: func(ctx context.Context, runID string) (func(), error) { return f.startAnswer(ctx, server, runID) },
	})
	if err != nil {
		return err
	}
	write := report.WriteTable
	if f.json {
		write = report.WriteJSON
	}
	if err := write(cmd.OutOrStdout()); err != nil {
		return fmt.Errorf("print results: %w", err)
	}
	return report.Err()
}
