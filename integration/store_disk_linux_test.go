package integration

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// smallDisk returns a folder on a file system of its own, or skips the test. The mount is in a
// child's namespace, so it needs no privilege and vanishes with that child.
func smallDisk(t *testing.T, mebibytes int) string {
	t.Helper()
	dir := t.TempDir()
	holder := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c",
		`mount -t tmpfs -o "size=$1m" tmpfs "$0" && echo mounted && read -r end`, dir, fmt.Sprint(mebibytes))
	stdin, inErr := holder.StdinPipe()
	stdout, outErr := holder.StdoutPipe()
	if err := errors.Join(inErr, outErr, holder.Start()); err != nil {
		t.Skipf("cannot make a small file system: %v", err)
	}
	t.Cleanup(func() {
		stdin.Close()
		_ = holder.Wait() // the read fails by design
	})
	if !bufio.NewScanner(stdout).Scan() {
		t.Skip("this system does not let a user mount a tmpfs in a namespace")
	}
	return filepath.Join("/proc", fmt.Sprint(holder.Process.Pid), "root", dir)
}

// leaveFree plays another program, which takes all but so much of the disk.
func leaveFree(t *testing.T, disk string, mebibytes int64) (ballast string) {
	t.Helper()
	file, err := os.CreateTemp(disk, "ballast")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var space syscall.Statfs_t
	if err := syscall.Statfs(disk, &space); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Fallocate(int(file.Fd()), 0, 0, int64(space.Bavail)*space.Bsize-mebibytes<<20); err != nil {
		t.Fatal(err)
	}
	return file.Name()
}

func startOnDisk(t *testing.T, disk string) *h.Broker {
	t.Helper()
	return h.Start(t, h.Options{HTTP: true, Config: "storage: {min_free: 48MiB}", Flags: []string{"--data", filepath.Join(disk, "data")}})
}

func TestQueueFillsASmallDiskAndDrains(t *testing.T) {
	t.Parallel()
	b := startOnDisk(t, smallDisk(t, 56))
	q := newOfflineBacklog(t, b, 256<<10)
	if !q.add(4) {
		t.Fatalf("the store refused after %d messages", q.acknowledged)
	}
	b.WaitLog("level=WARN", "nearly full", "min_free")
	q.fill()
	b.WaitLog("level=WARN", "the store is full", "min_free", "largest_queues=", "hoarder")
	b.Crash()
	q.drain()
	q.waitForRoom()
	q.drain()
}

func startWithSmallQueue(t *testing.T) (string, *h.Broker, *offlineBacklog) {
	t.Helper()
	disk := smallDisk(t, 64)
	b := startOnDisk(t, disk)
	q := newOfflineBacklog(t, b, 1000)
	if !q.add(10) {
		t.Fatal("an empty store refused")
	}
	return disk, b, q
}

func TestAnotherProgramFillsTheDisk(t *testing.T) {
	t.Parallel()
	disk, b, q := startWithSmallQueue(t)
	ballast := []string{leaveFree(t, disk, 20)}
	q.wantRefusalsAndService()

	b.Stop()
	ballast = append(ballast, leaveFree(t, disk, 0))
	wantStartRefused(t, b, "free")

	for _, file := range ballast {
		if err := os.Remove(file); err != nil {
			t.Fatal(err)
		}
	}
	b.Start()
	q.waitForRoom()
	q.drain()
}

func TestSIGTERMEndsABrokerWhoseDiskHasNoSpace(t *testing.T) {
	t.Parallel()
	disk, b, q := startWithSmallQueue(t)
	ballast := leaveFree(t, disk, 0)
	waitMetric(t, b, "vtmq_store_full", 1)
	b.Dial().Send(backlogOwner.Encode()) // resuming a session takes a commit
	b.WaitLog("level=ERROR", "no space left")
	b.Signal(syscall.SIGTERM)
	b.Wait()

	if err := os.Remove(ballast); err != nil {
		t.Fatal(err)
	}
	b.Start()
	q.drain()
}

func TestARecordingLeavesMostOfASmallDiskFree(t *testing.T) {
	t.Parallel()
	const room, size, count = (248 - 48) << 20, 256 << 10, 320
	b := startOnDisk(t, smallDisk(t, 248))
	b.MustCLI("record", "plant/#")
	sensor, payload := b.Connect(h.Login{ID: "sensor"}), strings.Repeat("x", size)
	for range count {
		sensor.Pub("plant/image", payload)
	}
	var reply struct {
		Rules []struct{ Recording struct{ Bytes int64 } }
	}
	b.Ask(h.Login{}, "rules", "{}", &reply)
	if kept := reply.Rules[0].Recording.Bytes; kept < size || kept > room/4 {
		t.Errorf("the recording keeps %d bytes, in a room of %d", kept, room)
	}
}
