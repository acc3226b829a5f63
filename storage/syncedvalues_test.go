package storage_test

import (
	"crypto/sha256"
	"testing"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestFormatThreeSyncedValues(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	kept := storage.SyncedValue{Topic: "t", Digest: 300, Visibility: storage.Invisible}
	f.store.SaveSyncedValue("far", kept)
	f.store.SaveSyncedValue("far", storage.SyncedValue{Topic: "deleted"})
	r.Commit()
	f.store.DeleteSyncedValue("far", "deleted")

	r.Reopen()
	for remote, want := range map[string][]storage.SyncedValue{"far": {kept}, "other": nil} {
		var got []storage.SyncedValue
		st.Must(t, f.store.ReadSyncedValues(remote, func(v storage.SyncedValue) { got = append(got, v) }))
		st.Equal(t, "the values of "+remote, got, want)
	}
	stored, err := f.store.Dump("E")
	st.Must(t, err)
	remote, topic := sha256.Sum256([]byte("far")), sha256.Sum256([]byte("t"))
	st.Equal(t, "records", stored, storage.Raw{"E" + string(remote[:]) + string(topic[:]): []byte("\x01t\xac\x02\x02")})
}
