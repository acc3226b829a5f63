package storage

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/vtmq/vtmq/storage/badgerfile"
)

// A location is where one version of a key has its value: at pointer, or else in a table or memtable.
type location struct {
	version uint64
	deleted bool
	pointer badgerfile.Pointer
	file    string
	offset  int64
	size    int
}

// latest finds the newest readable version of each wanted key, and leaves out those that were deleted.
func (in *inspection) latest(wanted func(key []byte) bool) (map[string]location, error) {
	latest := map[string]location{}
	for _, file := range slices.Concat(in.tables, in.files[extMemtable]) {
		data, err := in.read(file.name)
		if err != nil {
			return nil, err
		}
		visit := func(e badgerfile.Entry) {
			if !wanted(e.Key) {
				return
			}
			// Collecting the value log moves a value to a later file, under the same version.
			pointer, _ := e.Pointer()
			if old := latest[string(e.Key)]; e.Version > old.version || e.Version == old.version && pointer.File > old.pointer.File {
				latest[string(e.Key)] = location{e.Version, e.Deleted(), pointer, file.name, e.Offset, len(e.Value)}
			}
		}
		if filepath.Ext(file.name) == extMemtable {
			badgerfile.ReadMemtable(data, func(e badgerfile.Entry, _ bool) { visit(e) })
		} else {
			badgerfile.ReadTable(data, visit)
		}
	}
	maps.DeleteFunc(latest, func(_ string, l location) bool { return l.deleted })
	return latest, nil
}
