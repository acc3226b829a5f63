//go:build unix

package access

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

func appendLine(path string) error {
	return rewrite(path, func(text string) (string, error) { return text + "x\n", nil })
}

func TestRewriteFollowsLinksAndKeepsModeAndOwner(t *testing.T) {
	dir := t.TempDir()
	link, target := filepath.Join(dir, "link"), filepath.Join(dir, "target")
	describeTarget := func() string {
		info, statErr := os.Lstat(target)
		text, readErr := os.ReadFile(target)
		if err := errors.Join(statErr, readErr); err != nil {
			t.Fatal(err)
		}
		return fmt.Sprintf("%v %d %q", info.Mode(), info.Sys().(*syscall.Stat_t).Uid, text)
	}
	if err := errors.Join(os.Symlink("target", link), appendLine(link)); err != nil {
		t.Fatal(err)
	}
	owner := os.Getuid()
	if got, want := describeTarget(), fmt.Sprintf(`-rw------- %d "x\n"`, owner); got != want {
		t.Errorf("created %s, want %s", got, want)
	}

	if os.Chown(target, owner+1, -1) == nil { // only root may
		owner++
	}
	if err := errors.Join(os.Chmod(target, 0o640), appendLine(link)); err != nil {
		t.Fatal(err)
	}
	if got, want := describeTarget(), fmt.Sprintf(`-rw-r----- %d "x\nx\n"`, owner); got != want {
		t.Errorf("left %s, want %s", got, want)
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 2 {
		t.Errorf("the directory holds %v (%v)", entries, err)
	}
}

func TestRewriteRefusesWhatIsNoFile(t *testing.T) {
	dir := t.TempDir()
	loop := filepath.Join(dir, "loop")
	if err := os.Symlink("loop", loop); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{dir, loop, filepath.Join(dir, "missing", "file")} {
		if appendLine(path) == nil {
			t.Errorf("%s was written", path)
		}
	}
}

func TestEditsAtOnceAreAllKept(t *testing.T) {
	path := writeFile(t, "")
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if err := appendLine(path); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if text, err := os.ReadFile(path); err != nil || len(text) != 8*len("x\n") {
		t.Errorf("the file holds %q (%v)", text, err)
	}
}
