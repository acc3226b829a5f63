package storage_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func backUp(t *testing.T, f *folder) []byte {
	t.Helper()
	var backup bytes.Buffer
	st.Must(t, f.store.Backup(&backup))
	return backup.Bytes()
}

func restore(t *testing.T, backup io.Reader) (*st.Fixture, *folder) {
	t.Helper()
	f := newFolder(t)
	st.Must(t, storage.Restore(f.Dir, backup, nil))
	return st.NewFixture(t, f), f
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

// backlog fills a queue with more than a backup buffers.
func backlog(r *st.Fixture) (c *st.Consumer, entries []storage.Entry) {
	c = r.NewSession()
	for i := range 40 {
		entries = append(entries, st.Entry(st.Body(i, i*3000)))
		c.Append(entries[i])
	}
	r.Commit()
	return c, entries
}

func TestBackupIsOfOneMoment(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	c, entries := backlog(r)
	r.SaveRetained(st.Retained("a", entries[3].Body))
	r.SaveReceived(c.ID, 1)
	r.Commit()
	want := f.dump(t, "")

	var backup bytes.Buffer
	st.Must(t, f.store.Backup(writerFunc(func(data []byte) (int, error) {
		if backup.Len() == 0 {
			c.Drop()
			r.DeleteRetained("a")
			r.AwaitEmpty()
		}
		r.NewSession()
		r.Commit()
		return backup.Write(data)
	})))

	r, f = restore(t, &backup)
	st.Equal(t, "store", f.dump(t, ""), want)
	r.Consumer(c.ID).Expect(1, entries...)
}

func TestBackupReportsItsWritersError(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	backlog(r)
	expectError(t, f.store.Backup(writerFunc(func([]byte) (int, error) { return 0, errors.New("no room") })), "no room")
}

func TestCloseEndsAStuckBackup(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	backlog(r)
	during := f.store.Backup(writerFunc(func(data []byte) (int, error) {
		r.Close()
		return len(data), nil
	}))
	after := f.store.Backup(io.Discard)
	if !errors.Is(during, storage.ErrClosed) || !errors.Is(after, storage.ErrClosed) {
		t.Fatalf("a backup during Close gave %v, and one after it %v", during, after)
	}
}

func sealed(content string) []byte {
	sum := sha256.Sum256([]byte(content))
	return append([]byte(content), sum[:]...)
}

func TestBackupFormat(t *testing.T) {
	t.Parallel()
	_, f := newRig(t)
	st.Must(t, f.store.Wait(f.store.Latest()))
	stored, err := f.store.Dump("i")
	st.Must(t, err)
	st.Equal(t, "the backup of an empty store", backUp(t, f), sealed("vtmq backup\n\x03"+"\x01f\x013"+"\x01i\x0a"+string(stored["i"])+"\x00"))
}

func TestRestoreRefusesBadBackups(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	backlog(r)
	good := backUp(t, f)
	flipped := slices.Clone(good)
	flipped[len(flipped)-1000] ^= 1

	for _, test := range []struct {
		name   string
		backup io.Reader
		words  string
	}{
		{"empty", bytes.NewReader(nil), "not a vtmq backup"},
		{"another kind of file", bytes.NewReader(good[1:]), "not a vtmq backup"},
		{"newer format", bytes.NewReader(sealed("vtmq backup\n\x04\x00")), "run a newer vtmq"},
		{"newer format inside", bytes.NewReader(sealed("vtmq backup\n\x01\x01f\x014\x00")), "run a newer vtmq"},
		{"cut off", bytes.NewReader(good[:len(good)-1000]), "cut short"},
		{"a flipped bit", bytes.NewReader(flipped), "damaged"},
		{"bytes after the end", bytes.NewReader(append(slices.Clone(good), 0)), "damaged"},
		{"a failing reader", io.MultiReader(bytes.NewReader(good[:100]), iotest.ErrReader(errors.New("bad sector"))), "bad sector"},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "new")
			expectError(t, storage.Restore(dir, test.backup, nil), test.words)
			if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
				t.Errorf("the folder is still there: %v", err)
			}
		})
	}
}

func TestFailedRestoreKeepsOtherFiles(t *testing.T) {
	t.Parallel()
	_, f := newRig(t)
	good, dir := backUp(t, f), t.TempDir()
	other := filepath.Join(dir, "config.yaml")
	st.Must(t, os.WriteFile(other, nil, 0o600))
	expectError(t, storage.Restore(dir, bytes.NewReader(good[:len(good)-1]), nil), "cut short")
	left, err := filepath.Glob(filepath.Join(dir, "*"))
	st.Must(t, err)
	st.Equal(t, "files", left, []string{other})
	st.Must(t, storage.Restore(dir, bytes.NewReader(good), nil))
}

func TestRestoreRefusesAStore(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	empty := backUp(t, f)
	r.NewSession()
	expectError(t, storage.Restore(f.Dir, bytes.NewReader(empty), nil), "already holds a store")
	r.Close()
	expectError(t, storage.Restore(f.Dir, bytes.NewReader(empty), nil), "already holds a store")
	r.Reopen()
	st.Equal(t, "sessions", len(r.Snapshot.Sessions), 1)
}

// The folder during a restore is what killing that restore would leave.
func TestUnfinishedRestoreIsRefused(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	backlog(r)
	good, target := backUp(t, f), newFolder(t)
	from, to := io.Pipe()
	restored := make(chan error, 1)
	go func() {
		defer from.Close()
		restored <- storage.Restore(target.Dir, from, nil)
	}()
	_, err := to.Write(good)
	st.Must(t, err)

	_, err = target.Open()
	expectError(t, err, "has not finished")
	expectError(t, storage.Restore(target.Dir, bytes.NewReader(good), nil), "has not finished")
	st.Must(t, to.Close())
	st.Must(t, <-restored)
}
