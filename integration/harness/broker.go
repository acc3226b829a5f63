package harness

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Options say how to run a broker. The zero value is one plain listener, with no HTTP.
type Options struct {
	Config string            // the text of config.yaml in the broker's folder
	Files  map[string]string // other files there, by name
	Flags  []string          // more flags for serve
	Env    []string

	// Listen has the values of --listen, which should use port 0. The default is one mqtt
	// listener, or the config's own if it has a listeners key.
	Listen []string

	// HTTP opens the HTTP port. Otherwise it is off, whatever the config says.
	HTTP bool

	// Namespace is where the broker runs, and where its clients dial from. The CLI does not reach it there.
	Namespace *Namespace
}

// WithWebSocket is a value for Options.Listen.
var WithWebSocket = []string{"mqtt://127.0.0.1:0", "ws://127.0.0.1:0"}

// A Broker is vtmq serve in a folder of its own, through any number of restarts.
type Broker struct {
	Dir     string  // the working folder; the store is in data/ unless the options move it
	Options Options // Flags, Env, Listen and HTTP are read at each start

	t       testing.TB
	command func(listen []string) *exec.Cmd
	run     *process
	ended   bool       // the test has ended this run, or seen it end
	urls    []*url.URL // of this run's listeners, in order
	earlier string     // the logs of the runs before
}

// Start runs a broker and waits until it is ready. The test fails if the broker dies unasked,
// or logs a data race or a panic.
func Start(t testing.TB, options Options) *Broker {
	t.Helper()
	b := Prepare(t, options)
	b.Start()
	return b
}

// Prepare makes a broker's folder and files, and does not start it.
func Prepare(t testing.TB, options Options) *Broker {
	t.Helper()
	SkipIfShort(t, "vtmq")
	b := &Broker{Dir: t.TempDir(), Options: options, t: t}
	b.command = b.serveCommand
	if options.Config != "" {
		b.WriteFile("config.yaml", options.Config)
	}
	for name, text := range options.Files {
		b.WriteFile(name, text)
	}
	t.Cleanup(b.finish)
	return b
}

func (b *Broker) finish() {
	if b.run == nil {
		return
	}
	if !b.ended && !b.run.running() {
		b.t.Errorf("the broker ended unasked: %v", b.run.cmd.ProcessState)
	}
	b.Kill()
	log := b.WholeLog()
	if crashed(log) {
		b.t.Errorf("the broker logged a data race or a panic:\n%s", log)
	} else if b.t.Failed() {
		b.t.Logf("the end of the broker's log:\n%s", log[max(0, len(log)-4000):])
	}
}

// Path locates a file in the broker's folder.
func (b *Broker) Path(name string) string { return filepath.Join(b.Dir, name) }

// WriteFile makes or replaces a file in the broker's folder.
func (b *Broker) WriteFile(name, text string) {
	b.t.Helper()
	if err := os.MkdirAll(filepath.Dir(b.Path(name)), 0o700); err != nil {
		b.t.Fatal(err)
	}
	if err := os.WriteFile(b.Path(name), []byte(text), 0o600); err != nil {
		b.t.Fatal(err)
	}
}

// Start runs a prepared, stopped or killed broker, on new ports.
func (b *Broker) Start() {
	b.t.Helper()
	if !b.TryStart() {
		b.t.Fatalf("the broker did not start: %v", b.run.cmd.ProcessState)
	}
}

// TryStart is Start, but returns false if the broker exits instead. See Log and Wait for why.
func (b *Broker) TryStart() bool {
	b.t.Helper()
	b.Launch()
	return b.AwaitReady()
}

// Launch is the first half of TryStart, for the nodes of a cluster, which wait for each other.
func (b *Broker) Launch() {
	b.t.Helper()
	listen := b.Options.Listen
	if listen == nil && !strings.Contains(b.Options.Config, "listeners:") {
		listen = []string{"127.0.0.1:0"}
	}
	b.launch(listen)
}

// StartOnSamePorts is Start for clients that reconnect by themselves. It passes the last run's
// MQTT listeners as --listen flags.
func (b *Broker) StartOnSamePorts() {
	b.t.Helper()
	var listen []string
	for _, u := range b.urls {
		if u.Scheme != "http" {
			listen = append(listen, u.String())
		}
	}
	Eventually(b.t, "the broker's ports to be free", func() bool {
		b.launch(listen)
		started := b.AwaitReady()
		if !started && !strings.Contains(b.Log(), "in use") {
			b.t.Fatalf("the broker did not start: %v", b.run.cmd.ProcessState)
		}
		return started
	})
}

func (b *Broker) launch(listen []string) {
	b.t.Helper()
	if b.run != nil {
		if b.run.running() {
			b.t.Fatal("the broker is running already")
		}
		b.earlier += b.Log()
	}
	cmd := b.command(listen)
	cmd.Dir, cmd.Env = b.Dir, environment(b.Options.Env)
	b.run, b.urls = b.Options.Namespace.start(b.t, cmd), nil
}

func (b *Broker) serveCommand(listen []string) *exec.Cmd {
	args := []string{"serve", "--http", "off"}
	if b.Options.HTTP {
		args[2] = "127.0.0.1:0"
	}
	for _, address := range listen {
		args = append(args, "--listen", address)
	}
	return exec.Command(Binary(), append(args, b.Options.Flags...)...)
}

// AwaitReady is the second half of TryStart.
func (b *Broker) AwaitReady() bool {
	b.t.Helper()
	Eventually(b.t, "the broker to be ready", func() bool { return !b.run.running() || len(b.LogLines("msg=ready")) > 0 })
	for _, line := range b.LogLines("msg=listening") {
		_, rest, _ := strings.Cut(line, " url=")
		address, _, _ := strings.Cut(rest, " ")
		u, err := url.Parse(address)
		if err != nil {
			b.t.Fatalf("log line %q: %v", line, err)
		}
		b.urls = append(b.urls, u)
	}
	b.ended = len(b.LogLines("msg=ready")) == 0
	return !b.ended
}

// Stop sends SIGTERM and requires a clean exit.
func (b *Broker) Stop() {
	b.t.Helper()
	b.Signal(syscall.SIGTERM)
	if code := b.Wait(); code != 0 {
		b.t.Fatalf("the broker exited with %d on SIGTERM", code)
	}
}

// Kill is kill -9.
func (b *Broker) Kill() {
	b.ended = true
	b.run.kill()
}

// Restart stops the broker cleanly and starts it on new ports.
func (b *Broker) Restart() {
	b.t.Helper()
	b.Stop()
	b.Start()
}

// Crash kills the broker and starts it on new ports.
func (b *Broker) Crash() {
	b.t.Helper()
	b.Kill()
	b.Start()
}

// Signal signals the broker and does not wait.
func (b *Broker) Signal(signal os.Signal) {
	b.t.Helper()
	if err := b.run.cmd.Process.Signal(signal); err != nil {
		b.t.Fatalf("signal the broker: %v", err)
	}
}

// Wait returns the broker's exit code, once it has one.
func (b *Broker) Wait() int {
	b.t.Helper()
	Eventually(b.t, "the broker to exit", func() bool { return !b.run.running() })
	b.ended = true
	return b.run.cmd.ProcessState.ExitCode()
}

// PID is the process ID of the latest run.
func (b *Broker) PID() int { return b.run.cmd.Process.Pid }

// Log is all that the latest run has printed.
func (b *Broker) Log() string { return b.run.output.String() }

// WholeLog is all that every run has printed.
func (b *Broker) WholeLog() string { return b.earlier + b.Log() }

// LogLines returns the latest run's lines that hold all the parts.
func (b *Broker) LogLines(parts ...string) []string { return b.run.output.linesWith(parts...) }

// WaitLog returns the first line of the latest run that holds all the parts.
func (b *Broker) WaitLog(parts ...string) string {
	b.t.Helper()
	return b.WaitLogCount(1, parts...)
}

// WaitLogCount returns the n-th such line, counting from 1.
func (b *Broker) WaitLogCount(n int, parts ...string) string {
	b.t.Helper()
	Eventually(b.t, fmt.Sprintf("log line %d with %q", n, parts), func() bool { return len(b.LogLines(parts...)) >= n })
	return b.LogLines(parts...)[n-1]
}

// Address is the host:port of the first listener with the scheme: mqtt, mqtts, ws, wss or http.
func (b *Broker) Address(scheme string) string {
	b.t.Helper()
	i := slices.IndexFunc(b.urls, func(u *url.URL) bool { return u.Scheme == scheme })
	if i < 0 {
		b.t.Fatalf("the broker has no %s listener, only %v", scheme, b.urls)
	}
	return b.urls[i].Host
}

// URL is Address with its scheme.
func (b *Broker) URL(scheme string) string {
	b.t.Helper()
	return scheme + "://" + b.Address(scheme)
}

// CLI runs vtmq in the broker's folder, with $VTMQ_SERVER set to the first MQTT listener.
func (b *Broker) CLI(args ...string) Result {
	b.t.Helper()
	return b.CLIWith(nil, args...)
}

// CLIWith is CLI with more environment variables, such as VTMQ_PASSWORD=x.
func (b *Broker) CLIWith(env []string, args ...string) Result {
	b.t.Helper()
	if i := slices.IndexFunc(b.urls, func(u *url.URL) bool { return u.Scheme != "http" }); i >= 0 {
		env = append([]string{"VTMQ_SERVER=" + b.urls[i].String()}, env...)
	}
	return Run(b.t, Command{Args: args, Dir: b.Dir, Env: env})
}

// MustCLI is CLI for a command that has to succeed. It returns the standard output.
func (b *Broker) MustCLI(args ...string) string {
	b.t.Helper()
	result := b.CLI(args...)
	if result.Code != 0 {
		b.t.Fatalf("vtmq %q: %s", args, result)
	}
	return result.Stdout
}
