//go:build unix

package harness

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// A Terminal is one bash in an empty folder, with the built vtmq on its PATH. Its variables and background
// jobs last from one command to the next, and end with the test.
type Terminal struct {
	Dir string

	t     testing.TB
	input io.Writer
	shell *process
	read  int // how much of the shell's output has been returned
}

var exitMarker = regexp.MustCompile(`<exit (\d+)>\n`)

// OpenTerminal starts the shell, with more environment variables.
func OpenTerminal(t testing.TB, env ...string) *Terminal {
	t.Helper()
	cmd := exec.Command(Program(t, "bash"))
	cmd.Dir, cmd.SysProcAttr = t.TempDir(), &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = environment(append(env, "PATH="+filepath.Dir(Binary())+":"+os.Getenv("PATH")))
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	term := &Terminal{Dir: cmd.Dir, t: t, input: input, shell: startProcess(t, cmd)}
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // fails only if the shell and its jobs have ended
		<-term.shell.exited
	})
	return term
}

// Run waits for a command to end. It returns the exit code, and all that was printed since the last call, by background jobs too.
func (term *Terminal) Run(command string) (output string, code int) {
	term.t.Helper()
	if _, err := fmt.Fprintf(term.input, "{ %s\n} </dev/null; echo \"<exit $?>\"\n", command); err != nil {
		term.t.Fatal(err)
	}
	var marker []string
	Eventually(term.t, command, func() bool {
		output += term.Printed()
		marker = exitMarker.FindStringSubmatch(output)
		return marker != nil
	})
	code, _ = strconv.Atoi(marker[1]) // it is all digits
	return strings.Replace(output, marker[0], "", 1), code
}

// Printed returns what has been printed since the last call of it or of Run.
func (term *Terminal) Printed() string {
	text := term.shell.output.String()[term.read:]
	term.read += len(text)
	return text
}
