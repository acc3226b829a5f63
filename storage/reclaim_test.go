//go:build unix

package storage_test

import (
	"os"
	"syscall"
	"testing"

	st "github.com/vtmq/vtmq/storage/storagetest"
)

// onDisk counts blocks, since badger's files are sparse.
func (f *folder) onDisk(t st.T) (size int64) {
	t.Helper()
	files, err := os.ReadDir(f.Dir)
	st.Must(t, err)
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			size += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
	}
	return size
}

func TestDiskSpaceComesBack(t *testing.T) {
	t.Parallel()
	const (
		backlog = 24 << 20
		// The newest value log file is not always collected.
		residue = 10 << 20
	)
	for _, test := range []struct {
		name         string
		size         int
		drop, reopen bool
	}{
		{name: "small messages", size: 4000},
		{name: "large messages", size: 100_000},
		{name: "dropped queue", size: 4000, drop: true},
		{name: "small messages and a restart", size: 4000, reopen: true},
		{name: "large messages and a restart", size: 100_000, reopen: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			r, f := newRig(t)
			c, dormant := r.NewSession(), r.NewSession()
			kept := st.Entry(st.Body(2, test.size))
			dormant.Append(kept)
			pour(r, backlog/test.size, test.size, c)
			if size := f.onDisk(t); size < backlog {
				t.Fatalf("the backlog takes only %d bytes", size)
			}
			if test.drop {
				c.Drop()
			} else {
				drain(t, c)
			}
			if test.reopen {
				r.Reopen()
				dormant = r.Consumer(dormant.ID)
			}
			st.Eventually(t, "the space is back", func() bool { return f.onDisk(t) < residue })
			dormant.Expect(1, kept)
		})
	}
}

// Large messages put so little into badger's tables that it would not compact by itself.
func TestBusyStoreReclaims(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	c := r.NewSession()
	var most int64
	st.Eventually(t, "space comes back under traffic", func() bool {
		pour(r, 1, 1<<20, c)
		c.Advance(c.Tail())
		size := f.onDisk(t)
		if most = max(most, size); most > 1<<30 {
			t.Fatalf("%d bytes on disk for one message", most)
		}
		return size < most/2
	})
}

func TestNearlyFullLogFileIsCollected(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	c := r.NewSession()
	pour(r, 7, 1<<20, c)
	c.Drop()
	st.Eventually(t, "the space is back", func() bool { return f.onDisk(t) < 3<<20 })
}
