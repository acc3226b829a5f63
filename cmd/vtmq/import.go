package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"al.essio.dev/pkg/shellescape"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq"
	"github.com/vtmq/vtmq/internal/mosquitto"
	"github.com/vtmq/vtmq/internal/mosquitto/conf"
)

func newImportCommand() *cobra.Command {
	var o mosquitto.Options
	var version string
	var volumes []string
	cmd := &cobra.Command{
		Use:   "import MOSQUITTO.CONF --out DIR",
		Short: "Make a config and a store from those of a Mosquitto",
		Long: `Make a config and a store from those of Mosquitto 1.6, 2.0 or 2.1, with its users, ACL,
bridges, retained values, sessions and queued messages. Stop Mosquitto first, so that it saves them.

The report names each directive that is not carried over. Mosquitto's files are only read,
nothing is overwritten, and no connection is made.`,
		Example: `  vtmq import /etc/mosquitto/mosquitto.conf --dry-run
  vtmq import /etc/mosquitto/mosquitto.conf --out /etc/vtmq
  vtmq import mosquitto/config/mosquitto.conf --volume ./mosquitto:/mosquitto --out vtmq`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if o.Out == "" && !o.DryRun {
				return errors.New("name the folder to fill with --out, or try the import with --dry-run")
			}
			if version != "" {
				if o.Version, err = conf.ParseVersion(version); err != nil {
					return fmt.Errorf("--mosquitto-version: %w", err)
				}
			}
			for _, text := range volumes {
				volume, err := conf.ParseVolume(text)
				if err != nil {
					return fmt.Errorf("--volume: %w", err)
				}
				o.Volumes = append(o.Volumes, volume)
			}
			o.Config, o.Check, o.Progress = args[0], checkImported, showImportProgress(cmd.ErrOrStderr())
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			report, err := mosquitto.Import(ctx, o)
			if errors.Is(err, context.Canceled) {
				return errors.New("the import was interrupted, and nothing was written")
			} else if err != nil {
				return err
			}
			printImport(cmd.OutOrStdout(), o, report)
			return nil
		},
	}
	cmd.Flags().StringVar(&o.Out, "out", "", "`DIR` for config.yaml, the copies of the password and ACL files, and the store")
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "read and check everything, print the report, and keep nothing")
	cmd.Flags().BoolVar(&o.NoDatabase, "no-database", false, "import the settings alone, and leave mosquitto.db unread")
	cmd.Flags().StringVar(&version, "mosquitto-version", "", "`VERSION` that ran this config: 1.6, 2.0 or 2.1 (default: the strictest that could have)")
	cmd.Flags().StringArrayVar(&volumes, "volume", nil, "`HOST:CONTAINER`, for a Mosquitto in a container: where a folder that its config names is here; repeat it for several")
	return cmd
}

func checkImported(options *vtmq.Options) error {
	options.Semantic.Model = vtmq.NoModel // An import sets none, so a fetched one need not be loaded.
	server, err := vtmq.New(options)
	if err == nil {
		_, err = server.Check()
	}
	return err
}

func showImportProgress(out io.Writer) func(done, total int64) {
	var bar *progressbar.ProgressBar
	return func(done, total int64) {
		if bar == nil {
			bar = newProgressBar(out, total, true)
		}
		_ = bar.Set64(done) // a bar that cannot be drawn does not spoil the import
	}
}

func printImport(out io.Writer, o mosquitto.Options, r *mosquitto.Report) {
	section := func(title string, lines ...string) {
		if len(lines) > 0 {
			fmt.Fprintf(out, "\n%s:\n", title)
		}
		for _, line := range lines {
			fmt.Fprintln(out, " ", printable(line))
		}
	}
	remarks := func(all []mosquitto.Remark) (lines []string) {
		for _, remark := range all {
			lines = append(lines, remark.Place+": "+remark.Advice)
		}
		return lines
	}
	if o.DryRun {
		fmt.Fprintf(out, "A dry run of %s, read as Mosquitto %s reads it. Nothing was written.\n", printable(o.Config), r.Version)
	} else {
		fmt.Fprintf(out, "Imported %s into %s, read as Mosquitto %s reads it.\n", printable(o.Config), printable(o.Out), r.Version)
	}
	section("Carried over", carriedOver(r)...)
	section("Not carried over", remarks(r.NotCarried)...)
	section("Not needed", remarks(r.NotNeeded)...)
	section("Notes", r.Notes...)
	if o.DryRun {
		return
	}
	inOut := func(name string) string { return shellescape.Quote(filepath.Join(o.Out, name)) }
	steps := []string{
		fmt.Sprintf("vtmq passwd %s %s", inOut(r.Operator.PasswordFile), r.Operator.User),
		fmt.Sprintf("Then delete %q from the lines in %s that have it, and keep their indentation.", mosquitto.OperatorMark, inOut(mosquitto.ConfigFile)),
	}
	if r.Operator.Port != 0 {
		steps = append(steps, fmt.Sprintf("Commands will need --server 127.0.0.1:%d --username %s.", r.Operator.Port, r.Operator.User))
	}
	section("Nobody is an operator, so nobody can change rules yet. To add one, before the start", steps...)
	section("With Mosquitto stopped, start the broker", "vtmq serve --config "+inOut(mosquitto.ConfigFile))
}

func carriedOver(r *mosquitto.Report) []string {
	count := func(n int, thing string) string { return english.Plural(n, thing, "") }
	lines := []string{fmt.Sprintf("%d of %s, from %s", r.Carried, count(r.Directives, "directive"), count(len(r.Files), "file")), count(len(r.Listeners), "listener") + ":"}
	for _, l := range r.Listeners {
		lines = append(lines, "  "+l)
	}
	lines = append(lines, count(r.Users, "user")+" and "+count(r.Rights, "ACL line"), count(r.Remotes, "remote")+" with "+count(r.BridgeRules, "bridge rule"))
	if s := r.Stored; r.Database != "" {
		lines = append(lines, "from "+r.Database+":", "  "+count(s.Retained, "retained value"),
			"  "+count(s.Sessions, "session")+" with "+count(s.Subscriptions, "subscription"),
			fmt.Sprintf("  %s for clients, %d for remotes, and %d in flight", count(s.Queued, "queued message"), s.BridgeQueued, s.Inflight))
	}
	return lines
}
