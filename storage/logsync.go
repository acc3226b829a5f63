package storage

import (
	"reflect"
	"slices"
)

// A synced commit of small values waits for the disk for most of its time, and badger has it wait for more than
// it needs. No option changes that, so this file uses two of badger's private fields. Neither bears on what is
// on the disk when a transaction returns.

// transactQuickly is transact with no needless writing. Nothing else may write meanwhile.
func (db database) transactQuickly(ops []op) error {
	private := reflect.ValueOf(db.DB).Elem()
	syncsValueLog := (*bool)(private.FieldByName("vlog").FieldByName("opt").FieldByName("SyncWrites").Addr().UnsafePointer())
	if !*syncsValueLog {
		return db.transact(ops)
	}
	mapSmallPages(private.FieldByName("mt").Elem().FieldByName("wal").Elem().FieldByName("Data").Bytes())
	// Badger syncs the value log even if nothing was put there, and the disk then flushes its cache twice.
	if !slices.ContainsFunc(ops, func(o op) bool { return len(o.value) >= liveKeySize }) {
		*syncsValueLog = false
		defer func() { *syncsValueLog = true }()
	}
	return db.transact(ops)
}
