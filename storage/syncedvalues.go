package storage

import "github.com/dgraph-io/badger/v4"

// A SyncedValue is what a bridge last knew of the retained value on a topic of its remote. After an outage, it
// tells which side has changed. It is encoded as
//
//	topic, digest, visibility
type SyncedValue struct {
	Topic string
	// Digest is that of the topic and payload. It is zero while it is not known which of two values the remote has kept.
	Digest     uint64
	Visibility Visibility
}

// Visibility says whether a remote shows this broker the value on a topic.
type Visibility uint8

// A value that was sent is Unchecked until it has been looked up.
const (
	Unchecked Visibility = iota
	Visible
	Invisible
)

func syncedValueKey(remote, topic string) string {
	return textKey(textKey(keySyncedValue, remote), topic)
}

// SaveSyncedValue implements SyncedValues.
func (s *Store) SaveSyncedValue(remote string, v SyncedValue) Ticket {
	return s.put(syncedValueKey(remote, v.Topic), appendNumbers(appendBytes(nil, v.Topic), v.Digest, uint64(v.Visibility)))
}

// DeleteSyncedValue implements SyncedValues.
func (s *Store) DeleteSyncedValue(remote, topic string) Ticket {
	return s.put(syncedValueKey(remote, topic), nil)
}

// ReadSyncedValues implements SyncedValues.
func (s *Store) ReadSyncedValues(remote string, visit func(SyncedValue)) error {
	if err := s.catchUp(); err != nil {
		return err
	}
	return s.db.View(func(txn *badger.Txn) error {
		return scan(txn, textKey(keySyncedValue, remote), func(_, value []byte) error {
			d := decoder{data: value}
			if v := (SyncedValue{string(d.bytes()), d.number(), Visibility(d.number())}); d.err == nil {
				visit(v)
			}
			return d.err
		})
	})
}
