package storage_test

import (
	"flag"
	"log"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestMain(m *testing.M) {
	// The command line can still ask for a longer or a different run.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "15", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	// A failed badger.Open leaves these running.
	goleak.VerifyTestMain(m,
		goleak.IgnoreAnyFunction("github.com/dgraph-io/ristretto/v2/z.(*AllocatorPool).freeupAllocators"),
		goleak.IgnoreAnyFunction("github.com/dgraph-io/badger/v4/y.(*WaterMark).process"),
		goleak.IgnoreAnyFunction("github.com/dgraph-io/badger/v4.(*DB).monitorCache"),
		goleak.IgnoreAnyFunction("github.com/dgraph-io/badger/v4.(*DB).updateSize"),
	)
}

func TestContract(t *testing.T) {
	t.Parallel()
	st.Run(t, func(t st.T) st.Medium { return newFolder(t) })
}

// A folder is a Store's medium. Its options can be changed between openings.
type folder struct {
	storage.Options
	store *storage.Store
}

func newFolder(t st.T) *folder {
	t.Helper()
	dir, err := os.MkdirTemp("", "vtmq-store")
	st.Must(t, err)
	t.Cleanup(func() { st.Must(t, os.RemoveAll(dir)) })
	return &folder{Options: storage.Options{Dir: dir, MaxMessage: 1 << 20}}
}

func newRig(t st.T) (*st.Fixture, *folder) {
	t.Helper()
	f := newFolder(t)
	return st.NewFixture(t, f), f
}

func (f *folder) Open() (_ storage.Backend, err error) {
	f.store, err = storage.Open(f.Options)
	return f.store, err
}

func (f *folder) Close() error { return f.store.Close() }

func (f *folder) Leftovers() (int, error) {
	raw, err := f.store.Dump("A", "B", "C", "c", "b", "k", "Rv", "Rd", "Re", "v", "w", "x")
	return len(raw), err
}

func (f *folder) dump(t st.T, prefix string) storage.Raw {
	t.Helper()
	raw, err := f.store.Dump(prefix)
	st.Must(t, err)
	return raw
}

func expectError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %v, want one that says %q", err, words)
	}
}
