package storage_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func (f *folder) path(name string) string { return filepath.Join(f.Dir, name) }

func (f *folder) read(t st.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(f.path(name))
	st.Must(t, err)
	return data
}

func (f *folder) write(t st.T, name string, data []byte) {
	t.Helper()
	st.Must(t, os.WriteFile(f.path(name), data, 0o600))
}

func (f *folder) remove(t st.T, names ...string) {
	t.Helper()
	for _, name := range names {
		st.Must(t, os.Remove(f.path(name)))
	}
}

func (f *folder) names(t st.T, pattern string) []string {
	t.Helper()
	names, err := filepath.Glob(f.path(pattern))
	st.Must(t, err)
	for i, name := range names {
		names[i] = filepath.Base(name)
	}
	return names
}

// flip changes the first byte of a text, in place, in each file of one kind that has it.
func (f *folder) flip(t st.T, pattern string, text []byte) {
	t.Helper()
	found := false
	for _, name := range f.names(t, pattern) {
		if at := bytes.Index(f.read(t, name), text); at >= 0 {
			file, err := os.OpenFile(f.path(name), os.O_WRONLY, 0)
			st.Must(t, err)
			_, err = file.WriteAt([]byte{text[0] ^ 1}, int64(at))
			st.Must(t, errors.Join(err, file.Close()))
			found = true
		}
	}
	st.Equal(t, "whether the text is in "+pattern, found, true)
}

// killed is a copy of the folder as kill -9 would leave it now, but for most of the zeros that end its logs.
func (f *folder) killed(t st.T) *folder {
	t.Helper()
	left := newFolder(t)
	left.Sync = f.Sync
	for _, name := range f.names(t, "*") {
		file, err := os.Open(f.path(name))
		st.Must(t, err)
		data, err := io.ReadAll(io.LimitReader(file, 1<<20))
		st.Must(t, errors.Join(err, file.Close()))
		left.write(t, name, data)
	}
	return left
}

func text(payload string) *storage.Body {
	return storage.NewBody(&message.Message{Payload: []byte(payload)})
}

// killedStore has five retained values: one in each of two tables, one in the value log, and two in the memtable.
func killedStore(t *testing.T, sync bool) (*folder, []*storage.RetainedValue) {
	t.Helper()
	f := newFolder(t)
	f.Sync = sync
	r := st.NewFixture(t, f)
	values := []*storage.RetainedValue{
		st.Retained("a", text("first table")), st.Retained("b", text("second table")), st.Retained("c", st.Body(1, 5000)),
		st.Retained("d", text("earlier commit")), st.Retained("e", text("last commit")),
	}
	for i, value := range values {
		if st.Must(t, r.Wait(r.SaveRetained(value))); i < 2 {
			r.Reopen()
		}
	}
	return f.killed(t), values
}

func expectDamage(t *testing.T, err error, words string) {
	t.Helper()
	expectError(t, err, words)
	st.Equal(t, fmt.Sprintf("whether %q is ErrDamaged", err), errors.Is(err, storage.ErrDamaged), true)
}

func TestOpenRefusesDamagedFiles(t *testing.T) {
	t.Parallel()
	const manifest, table, memtable, valueLog, commits = "MANIFEST", "000002.sst", "00001.mem", "000003.vlog", "COMMITS"
	original, _ := killedStore(t, true)
	cut := func(f *folder, name string, size int) { st.Must(t, os.Truncate(f.path(name), int64(size))) }
	oneRecord := (len(original.read(t, manifest)) - 16) / 2
	for _, test := range []struct {
		name, words string
		damage      func(f *folder)
	}{
		{"no manifest", "MANIFEST is missing", func(f *folder) { f.remove(t, manifest) }},
		{"empty manifest", "MANIFEST is cut short", func(f *folder) { cut(f, manifest, 0) }},
		{"manifest of no records", "MANIFEST is cut short", func(f *folder) { cut(f, manifest, 8) }},
		{"manifest without its last record", "does not list " + table, func(f *folder) { cut(f, manifest, 16+oneRecord) }},
		{"manifest cut in its last record", "does not list " + table, func(f *folder) { cut(f, manifest, 17+oneRecord) }},
		{"changed manifest", "MANIFEST is cut short or changed", func(f *folder) { f.flip(t, manifest, []byte("\x08\x02")) }},
		{"stale manifest with its table gone", "commits are gone", func(f *folder) { cut(f, manifest, 16+oneRecord); f.remove(t, table) }},
		{"no table", table + " is missing", func(f *folder) { f.remove(t, table) }},
		{"empty table", table + " is cut short", func(f *folder) { cut(f, table, 0) }},
		{"cut table", table + " is cut short", func(f *folder) { cut(f, table, 100) }},
		{"changed table", table + " is changed", func(f *folder) { f.flip(t, table, []byte("second table")) }},
		{"no value log", valueLog + " is missing", func(f *folder) { f.remove(t, valueLog) }},
		{"empty value log", valueLog + " is missing or empty", func(f *folder) { cut(f, valueLog, 0) }},
		{"no memtable", "commits are gone", func(f *folder) { f.remove(t, memtable) }},
		{"cut memtable", "commits are gone", func(f *folder) { cut(f, memtable, 100) }},
		{"changed last commit", "1 of the store's commits are gone", func(f *folder) { f.flip(t, memtable, []byte("last commit")) }},
		{"changed commit and no count", memtable + " is changed", func(f *folder) { f.flip(t, memtable, []byte("earlier commit")); f.remove(t, commits) }},
		{"nothing but the count", "MANIFEST is missing", func(f *folder) { f.remove(t, f.names(t, "[^C]*")...) }},
	} {
		f := original.killed(t)
		test.damage(f)
		before := f.killed(t)
		_, err := f.Open()
		expectDamage(t, err, test.words)
		st.Equal(t, test.name+": files", f.names(t, "*"), before.names(t, "*"))
		for _, name := range f.names(t, "*") {
			st.Equal(t, test.name+": whether "+name+" is as it was", bytes.Equal(f.read(t, name), before.read(t, name)), true)
		}
	}
}

func TestOpenTakesWhatACrashLeaves(t *testing.T) {
	t.Parallel()
	original, values := killedStore(t, true)
	flushed := original.killed(t)
	st.NewFixture(t, flushed).Close()
	table := flushed.read(t, "000003.sst")
	for name, crash := range map[string]func(f *folder){
		"at rest":                  func(*folder) {},
		"while writing a table":    func(f *folder) { f.write(t, "000003.sst", table[:len(table)/2]) },
		"before listing a table":   func(f *folder) { f.write(t, "000003.sst", table) },
		"during a compaction":      func(f *folder) { f.write(t, "000004.sst", f.read(t, "000002.sst")) },
		"before deleting a log":    func(f *folder) { f.write(t, "000003.sst", table); f.write(t, "MANIFEST", flushed.read(t, "MANIFEST")) },
		"in a record of tables":    func(f *folder) { f.write(t, "MANIFEST", append(f.read(t, "MANIFEST"), 0, 0, 0)) },
		"before counting a commit": func(f *folder) { f.write(t, "COMMITS", nil) },
	} {
		f := original.killed(t)
		crash(f)
		report, err := storage.Verify(f.Dir)
		st.Must(t, err)
		st.Equal(t, name+": the report", report, storage.Report{Retained: len(values)})
		r := st.NewFixture(t, f)
		st.ExpectRetained(t, r.Values(), values...)
		st.Must(t, f.store.Damage())
		r.Close()
	}
}

func TestOpenTakesATornLastWrite(t *testing.T) {
	t.Parallel()
	original, values := killedStore(t, true)
	r := st.NewFixture(t, original)
	r.Reopen() // so that the first memtable is not flushed and deleted while the folder is copied
	count := original.read(t, "COMMITS")
	st.Must(t, r.Wait(r.SaveRetained(st.Retained("torn", text("never acknowledged")))))
	f := original.killed(t)
	f.write(t, "COMMITS", count)
	f.flip(t, "*.mem", []byte("never acknowledged"))
	st.ExpectRetained(t, st.NewFixture(t, f).Values(), values...)
	st.Must(t, f.store.Damage())
}

func TestOpenMendsFilesThatHoldNoData(t *testing.T) {
	t.Parallel()
	original, values := killedStore(t, true)
	for _, content := range []string{"", "x", strings.Repeat("garbage!", 1<<17)} {
		f := original.killed(t)
		for _, name := range []string{"KEYREGISTRY", "DISCARD", "COMMITS"} {
			f.write(t, name, []byte(content))
		}
		for _, name := range append(f.names(t, "*.vlog"), f.names(t, "*.mem")...) {
			f.write(t, name, append([]byte("key"), f.read(t, name)[3:]...))
		}
		r := st.NewFixture(t, f)
		st.ExpectRetained(t, r.Values(), values...)
		r.Close()
		report, err := storage.Verify(f.Dir)
		st.Must(t, err)
		st.Equal(t, "findings afterwards", report.Findings, nil)
	}
}

func TestUnsyncedStoreGoesOnAfterAPowerLoss(t *testing.T) {
	t.Parallel()
	f, values := killedStore(t, false)
	f.flip(t, "*.mem", []byte("earlier commit"))
	f.Sync = true // what counts is how the store was left
	r := st.NewFixture(t, f)
	st.ExpectRetained(t, r.Values(), values[:3]...)
	expectDamage(t, f.store.Damage(), "storage.sync")
	r.Reopen()
	st.Must(t, f.store.Damage())
}

func TestTableDamagedWhileOpenStopsTheStore(t *testing.T) {
	t.Parallel()
	for name, meet := range map[string]func(*folder, *st.Consumer) error{
		"backup": func(f *folder, _ *st.Consumer) error { return f.store.Backup(io.Discard) },
		"read": func(_ *folder, c *st.Consumer) error {
			_, err := c.Read(1)
			return err
		},
		"compaction": func(f *folder, _ *st.Consumer) error { return errors.Join(f.store.Compact(), f.store.Fault()) },
	} {
		r, f := newRig(t)
		c := r.NewSession()
		c.Append(st.Entry(text("setpoint=21.5")))
		r.Close()
		store, err := f.Open()
		st.Must(t, err)
		r.Backend = store
		r.Snapshot, err = store.Load()
		st.Must(t, err)

		f.flip(t, "*.sst", []byte("21.5"))
		expectDamage(t, meet(f, r.Consumer(c.ID)), ".sst is changed")
		expectDamage(t, f.Close(), ".sst is changed")
		_, err = f.Open()
		st.Equal(t, name+": whether the next start is refused", errors.Is(err, storage.ErrDamaged), true)
	}
}

func TestBlockThatMakesBadgerPanicIsAnError(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	r.Close()
	_, err := f.Open()
	st.Must(t, err)
	// The table's one block ends with the number of its entries and a checksum. Then come the index and its checksum.
	table := f.read(t, "000001.sst")
	end := len(table)
	for range 3 {
		end -= 4 + int(binary.BigEndian.Uint32(table[end-4:]))
	}
	f.flip(t, "*.sst", table[end-4:])
	expectDamage(t, f.store.Backup(io.Discard), "000001.sst is changed")
	expectDamage(t, f.Close(), "000001.sst is changed")
}
