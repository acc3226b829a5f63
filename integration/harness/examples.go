package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// MainWithBroker is Main for a package with examples, which have no test to tie a broker to.
// It runs one for as long as the tests do, and stores its URL first. Under -short it leaves
// out the examples, and each test that asks for a broker is skipped.
func MainWithBroker(m *testing.M, url *string) int {
	if parseFlags(); testing.Short() {
		skipMatching("^Example")
		return m.Run()
	}
	return withBinary(func() int {
		cmd := exec.Command(builtPath, "serve", "--http", "off", "--listen", "127.0.0.1:0")
		cmd.Dir, cmd.Env = filepath.Dir(builtPath), environment(nil)
		p, err := spawn(cmd)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		defer p.kill()
		for deadline := time.Now().Add(Timeout); len(p.output.linesWith("msg=ready")) == 0; time.Sleep(10 * time.Millisecond) {
			if !p.running() || time.Now().After(deadline) {
				fmt.Fprintf(os.Stderr, "the broker did not start:\n%s", &p.output)
				return 1
			}
		}
		_, rest, _ := strings.Cut(p.output.linesWith("msg=listening")[0], " url=")
		*url, _, _ = strings.Cut(rest, " ")
		code := m.Run()
		if crashed(p.output.String()) {
			fmt.Fprintf(os.Stderr, "the broker logged a data race or a panic:\n%s", &p.output)
			return 1
		}
		return code
	})
}
