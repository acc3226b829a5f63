// Package harness runs the built vtmq binary for black-box tests, and has the clients that talk
// to it. It shares no code with the broker, listens only on loopback and in its own network namespaces, and ends every process and
// connection with the test that made it.
//
// A function that takes or holds a testing.TB fails that test, so it belongs on the test's
// goroutine. Those that return an error can run on any.
package harness

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Timeout bounds every wait. Only a failing test spends it, so it suits a loaded machine.
const Timeout = 45 * time.Second

var moduleRoot, builtPath string

// Main builds the binary, with the race detector if the tests have it, and runs the tests.
// Under -short it does neither.
func Main(m *testing.M) int {
	if parseFlags(); testing.Short() {
		skipMatching(".")
		return m.Run()
	}
	return withBinary(m.Run)
}

func parseFlags() {
	// The tests mostly wait for other processes, so more can run at once than there are cores.
	// A -parallel on the command line is parsed later, and wins.
	_ = flag.Set("test.parallel", "8") // package testing defines the flag
	flag.Parse()
}

func skipMatching(pattern string) {
	_ = flag.Set("test.skip", pattern) // package testing defines the flag
}

func withBinary(run func() int) int {
	dir, err := os.MkdirTemp("", "vtmq-integration")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(dir)
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		fmt.Fprintln(os.Stderr, "find the module:", err)
		return 1
	}
	moduleRoot, builtPath = filepath.Dir(strings.TrimSpace(string(goMod))), filepath.Join(dir, "vtmq")
	if err := build(builtPath, fmt.Sprint("-race=", Race()), "./cmd/vtmq"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return run()
}

func build(path string, args ...string) error {
	cmd := exec.Command("go", append([]string{"build", "-o", path}, args...)...)
	cmd.Dir = moduleRoot
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", filepath.Base(path), err, output)
	}
	return nil
}

// Race reports whether the tests, and so the binary, have the race detector.
func Race() bool { return BuiltWith("-race", "true") }

// BuiltWith reports whether the tests were built with this value of a flag.
func BuiltWith(flag, value string) bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: flag, Value: value})
}

// Binary is the path of the built vtmq.
func Binary() string {
	noteSources()
	return builtPath
}

// noteSources looks at the broker's source files, since go test would otherwise reuse a cached
// result after they change: it tracks only what the test process touches while tests run.
var noteSources = sync.OnceFunc(func() {
	_ = filepath.WalkDir(moduleRoot, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "go.mod") || strings.Contains(filepath.ToSlash(path), "/console/ui/") {
			_, _ = os.Stat(path)
		}
		return nil
	})
})

// NoModel is the variable that hides the models which were fetched on this machine. A test that wants one names its folder.
const NoModel = "HF_HUB_CACHE=no-models"

// environment keeps the developer's own server, login and models out of the tests.
func environment(extra []string) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "VTMQ_") })
	return slices.Concat(inherited, []string{"GORACE=atexit_sleep_ms=0", NoModel}, extra)
}

// A Command is one run of a program.
type Command struct {
	Program string // default: vtmq
	Args    []string
	Dir     string // default: an empty folder
	Env     []string
	Stdin   string
}

// A Result is what a finished Command left.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func (r Result) String() string {
	return fmt.Sprintf("exit %d\nstdout: %s\nstderr: %s", r.Code, r.Stdout, r.Stderr)
}

// Run waits for the command to end. An exit code is not a failure, but a crash is.
func Run(t testing.TB, c Command) Result {
	t.Helper()
	if c.Program == "" {
		c.Program = Binary()
	}
	if c.Dir == "" {
		c.Dir = t.TempDir()
	}
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.Program, c.Args...)
	cmd.Dir, cmd.Env = c.Dir, environment(c.Env)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.Stdin), &stdout, &stderr
	err := cmd.Run()
	result := Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
	var exit *exec.ExitError
	if ctx.Err() != nil || err != nil && !errors.As(err, &exit) || crashed(result.Stderr) {
		t.Fatalf("%s %q: %v\n%s", filepath.Base(c.Program), c.Args, errors.Join(err, ctx.Err()), result)
	}
	return result
}

func crashed(output string) bool {
	return slices.ContainsFunc([]string{"DATA RACE", "panic", "fatal error:"}, func(sign string) bool {
		return strings.Contains(output, sign)
	})
}

// Eventually polls until done is true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
