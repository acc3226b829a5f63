// Command vtmq is an MQTT broker with a virtual topic layer, and its command-line client.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/vtmq/vtmq"
	"github.com/vtmq/vtmq/internal/control"
)

func main() {
	if err := newRootCommand().Execute(); err != nil {
		lines := strings.Split(err.Error(), "\n")
		for i, line := range lines {
			lines[i] = printable(strings.ReplaceAll(line, "\t", "  "))
		}
		fmt.Fprintln(os.Stderr, "vtmq:", strings.Join(lines, "\n"))
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "vtmq",
		Short:         "An MQTT broker whose topics can be reorganised under running devices",
		Version:       vtmq.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(suggestFlag)
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID, command.SuggestFor = title, commandSynonyms[command.Name()]
			root.AddCommand(command)
		}
	}
	group("Run a broker:", newServeCommand(), newDemoCommand(), newCheckCommand(), newImportCommand(), newModelCommand(), newPasswdCommand(), newRestoreCommand(), newVerifyCommand())

	var remote []*cobra.Command
	for _, command := range control.Commands() {
		if command.Name == control.BackupCommand {
			remote = append(remote, newBackupCommand())
		} else if !command.ForPrograms {
			remote = append(remote, newControlCommand(command))
		}
	}
	group("Command a running broker:", remote...)
	root.AddCommand(newBenchCommand(), newEvalCommand(), newVersionCommand())
	return root
}
