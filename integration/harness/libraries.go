package harness

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Library returns the path of something that .ci/libraries installs, such as node_modules/mqtt or python/paho.
// It skips the test under -short, or if that is not installed.
func Library(t testing.TB, name string) string {
	t.Helper()
	SkipIfShort(t, name)
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	path := filepath.Join(cache, "vtmq", "libraries", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("%s is not installed; run .ci/libraries", name)
	}
	return path
}

// Node returns a node command that can require a library of integration/package.json. It is killed when the test ends.
func Node(t testing.TB, library string, args ...string) *exec.Cmd {
	t.Helper()
	return interpreter(t, "node", "NODE_PATH", Library(t, "node_modules/"+library), args)
}

// Python returns a python3 command that can import a module of integration/requirements.txt. It is killed when the test ends.
func Python(t testing.TB, module string, args ...string) *exec.Cmd {
	t.Helper()
	return interpreter(t, "python3", "PYTHONPATH", Library(t, "python/"+module), args)
}

func interpreter(t testing.TB, program, pathVariable, library string, args []string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Program(t, program), args...)
	cmd.Env = append(os.Environ(), pathVariable+"="+filepath.Dir(library))
	return cmd
}
