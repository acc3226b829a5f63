package harness

import (
	"os/exec"
	"testing"
)

// SkipIfShort skips a test that runs another program, since go test -short needs none.
func SkipIfShort(t testing.TB, program string) {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short leaves out the tests that run %s", program)
	}
}

// Program returns the path of a program. It skips the test under -short, or if the program is not installed.
func Program(t testing.TB, name string) string {
	t.Helper()
	SkipIfShort(t, name)
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("%s is not on PATH", name)
	}
	return path
}
