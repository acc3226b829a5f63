package storage_test

import (
	"crypto/sha256"
	"testing"

	"github.com/vtmq/vtmq/internal/sparkplug"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestFormatThreeBirths(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	birth := storage.Birth{Topic: "t", Number: 3, Birth: sparkplug.NewBirth(9, []sparkplug.Metric{
		{Name: "motor", Type: 19, ID: 1}, {Name: "rpm", Alias: 7, HasAlias: true, Type: 2, Template: 1},
	}, "p")}
	r.SaveBirth(birth)
	r.SaveBirth(storage.Birth{Topic: "deleted", Birth: birth.Birth})
	r.Commit()
	r.DeleteBirth("deleted")

	r.Reopen()
	st.Equal(t, "births", r.Snapshot.Births, []storage.Birth{birth})
	stored, err := f.store.Dump("a")
	st.Must(t, err)
	hash := sha256.Sum256([]byte("t"))
	st.Equal(t, "records", stored, storage.Raw{"a" + string(hash[:]): []byte("\x01t\x03\x09\x01p\x02\x05motor\x00\x26\x01\x00\x03rpm\x07\x05\x00\x01")})
}
