package harness

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"testing"
)

// mosquitto finds one of Mosquitto's clients, or skips the test, and points it at the broker.
func (b *Broker) mosquitto(program string, args []string) (path string, all []string) {
	b.t.Helper()
	path = Program(b.t, program)
	host, port, err := net.SplitHostPort(b.Address("mqtt"))
	if err != nil {
		b.t.Fatal(err)
	}
	return path, append([]string{"-h", host, "-p", port}, args...)
}

// Mosquitto runs mosquitto_pub, mosquitto_sub or mosquitto_rr to its end.
func (b *Broker) Mosquitto(program string, args ...string) Result {
	b.t.Helper()
	path, args := b.mosquitto(program, args)
	return Run(b.t, Command{Program: path, Args: args, Dir: b.Dir})
}

// MustMosquitto is Mosquitto for a run that has to succeed. It returns the standard output.
func (b *Broker) MustMosquitto(program string, args ...string) string {
	b.t.Helper()
	result := b.Mosquitto(program, args...)
	if result.Code != 0 || result.Stderr != "" {
		b.t.Fatalf("%s %q: %s", program, args, result)
	}
	return result.Stdout
}

// A Tool is one of Mosquitto's clients, running in the background until the test ends.
type Tool struct {
	Stdin io.WriteCloser

	t   testing.TB
	run *process
}

// StartMosquitto does not wait for the client to connect. Into a pipe, mosquitto_sub flushes its
// output only when it prints a message, so wait for one, such as a retained value.
func (b *Broker) StartMosquitto(program string, args ...string) *Tool {
	b.t.Helper()
	path, args := b.mosquitto(program, args)
	cmd := exec.Command(path, args...)
	cmd.Dir = b.Dir
	stdin, err := cmd.StdinPipe()
	if err != nil {
		b.t.Fatal(err)
	}
	tool := &Tool{Stdin: stdin, t: b.t, run: startProcess(b.t, cmd)}
	b.t.Cleanup(func() {
		tool.run.kill()
		if output := tool.run.output.String(); b.t.Failed() {
			b.t.Logf("the end of the output of %s %q:\n%s", program, args, output[max(0, len(output)-1000):])
		}
	})
	return tool
}

// Lines returns the lines so far that hold all the parts.
func (tool *Tool) Lines(parts ...string) []string { return tool.run.output.linesWith(parts...) }

// WaitLine waits for a line that holds all the parts.
func (tool *Tool) WaitLine(parts ...string) {
	tool.t.Helper()
	Eventually(tool.t, fmt.Sprintf("a line with %q", parts), func() bool { return len(tool.Lines(parts...)) > 0 })
}
