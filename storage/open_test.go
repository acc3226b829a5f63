package storage_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestOpenRefusesFormat(t *testing.T) {
	t.Parallel()
	for version, words := range map[string]string{"4": "format 4, but this vtmq reads up to format 3", "one": "damaged"} {
		r, f := newRig(t)
		st.Must(t, f.store.Plant(storage.Raw{"f": []byte(version)}))
		r.Close()
		for range 2 { // the first refusal must neither change the store nor keep it locked
			_, err := f.Open()
			expectError(t, err, words)
		}
	}
}

func TestOpenRefusesSecondOpener(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	_, err := storage.Open(f.Options)
	expectError(t, err, f.Dir+": another vtmq is using this folder")
	r.NewSession()
	r.Reopen()
	st.Equal(t, "sessions of the first opener", len(r.Snapshot.Sessions), 1)
}

func TestOpenMendsEmptyFiles(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	value := st.Retained("a", st.Body(1, 100_000))
	r.SaveRetained(value)
	r.Close()
	for _, name := range []string{"00007.mem", "00008.mem", "00009.mem", "000009.vlog"} {
		st.Must(t, os.WriteFile(filepath.Join(f.Dir, name), nil, 0o600))
	}
	r.Reopen()
	st.ExpectRetained(t, r.Values(), value)
}

func TestOpenMakesFolderPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	t.Parallel()
	existing, missing := newFolder(t), newFolder(t)
	st.Must(t, os.Chmod(existing.Dir, 0o775))
	missing.Dir = filepath.Join(missing.Dir, "new")
	for _, f := range []*folder{existing, missing} {
		st.NewFixture(t, f)
		info, err := os.Stat(f.Dir)
		st.Must(t, err)
		st.Equal(t, "permissions", info.Mode().Perm(), 0o700)
	}
}

func TestOpenLeavesASharedFolderAlone(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	t.Parallel()
	dir := t.TempDir()
	st.Must(t, os.WriteFile(filepath.Join(dir, "somebody's"), nil, 0o600))
	st.Must(t, os.Chmod(dir, os.ModeSticky|0o777))
	_, err := storage.Open(storage.Options{Dir: dir})
	expectError(t, err, "other users share this folder")
	info, err := os.Stat(dir)
	st.Must(t, err)
	st.Equal(t, "permissions", info.Mode().Perm(), 0o777)
}

// So the vtmq that made a store can still open it after a newer one has failed to start.
func TestTheFormatIsRaisedOnlyByACommit(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	r.Commit()
	st.Must(t, f.store.Plant(storage.Raw{"f": []byte("2")}))
	r.Reopen()
	r.Reopen()
	st.Equal(t, "the format", string(f.dump(t, "f")["f"]), "2")
	r.NewSession()
	r.Commit()
	st.Equal(t, "the format", string(f.dump(t, "f")["f"]), "3")
}
