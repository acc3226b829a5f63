package storage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/dgraph-io/badger/v4"

	"github.com/vtmq/vtmq/internal/message"
)

// Damage to a table, a memtable or the manifest hides which keys were there, so the store does not
// open. A damaged value in the value log still has its key. The store goes on without it, and says so.

// ErrDamaged is in every error that comes of a changed, cut or missing file of the store:
// from Open, Load and Peek, and as the fault of a running store.
var ErrDamaged = errors.New("the data is damaged")

// Damage implements Backend.
func (s *Store) Damage() error {
	if damage := s.damage.Load(); damage != nil {
		return *damage
	}
	return nil
}

func (s *Store) noteDamage(cause error) {
	if s.damage.CompareAndSwap(nil, &cause) {
		s.options.Log.Error("the store is damaged, and goes on without what cannot be read; 'vtmq drops' shows who loses messages",
			"cause", cause.Error(), "next", "check the disk, stop the broker and run 'vtmq verify'")
	}
}

// skip returns nil if the store may go on without the value of a key. In a cluster it may not:
// the other nodes have the value, and this one would make them drop it too.
func (s *Store) skip(key []byte, cause error) error {
	cause = fmt.Errorf("%s: %w", describeKey(key), cause)
	if s.options.Replicate != nil {
		s.fail(cause)
		return cause
	}
	s.noteDamage(cause)
	return nil
}

func describeKey(key []byte) string {
	switch string(key[:1]) {
	case keyChunk, keyBlock, keyShared, keySharedEntry, keyJoinList:
		return "a record of messages"
	case keyRecorded:
		return "some recorded messages"
	case keyRecording:
		return fmt.Sprintf("the recording that began with rule r%d", lastNumber(key))
	case keyReplay:
		return "the place of a replay"
	case keyRetained, keyOldRetained:
		return "a retained value"
	case keyRule:
		return fmt.Sprintf("rule r%d", lastNumber(key))
	case keySession:
		if len(key) == idEnd {
			return "a session"
		}
		return "a subscription"
	case keyChange:
		return "an entry of the history"
	case keyBan:
		return "a ban"
	case keyUser:
		return "a stored user"
	case keyBirth:
		return "a Sparkplug birth"
	case keyRedo:
		return "an unfinished commit"
	}
	return "a record"
}

// isEssential reports whether going on without a key would do more harm than losing it. Messages would be
// misrouted without a rule, a commit would stay half done without its redo record, and no follower could read
// a shared queue without its record.
func isEssential(key []byte) bool {
	return key[0] == keyRule[0] || key[0] == keyRedo[0] || key[0] == keyShared[0]
}

func holdsMessages(key []byte) bool {
	return key[0] == keyChunk[0] || key[0] == keyBlock[0] || key[0] == keySharedEntry[0] || key[0] == keyRecorded[0]
}

// undecodable stands in a backup for a damaged chunk or block, so that the restored store skips and counts the same messages.
func undecodable(size int64) []byte { return bytes.Repeat([]byte{0xff}, int(size)) }

// valueLength is exact, and reads nothing. Badger's estimate takes two bytes for the length that it wrote in the value log.
func valueLength(item *badger.Item) int64 {
	withLength := item.ValueSize() + 2
	size := item.ValueSize()
	for size+int64(len(binary.AppendUvarint(nil, uint64(size)))) > withLength {
		size--
	}
	return size
}

// damagedExpiry is the Expires of a message that cannot be read. It is long past, so nothing delivers it.
const damagedExpiry = 1

// Damaged reports whether b only holds the place of a message that cannot be read.
func (b *Body) Damaged() bool { return b.Expires == damagedExpiry }

// ExpiryReason is the drop to count for a body that has Expired.
func (b *Body) ExpiryReason() message.Drop {
	if b.Damaged() {
		return message.DropDamaged
	}
	return message.DropExpired
}

func damagedBody() *Body { return &Body{Message: message.Message{Expires: damagedExpiry}} }

// damagedEntry holds the place of an entry of which nothing is known, in a queue of any kind.
func damagedEntry() Entry {
	return Entry{
		Envelope: message.Envelope{QoS: message.AtLeastOnce}, Body: damagedBody(), Origin: &Origin{}, Aside: &Aside{Cause: ErrDamaged.Error()},
	}
}

func (s *Snapshot) countDamaged(topic string, count int) {
	if count > 0 && s.Damaged == nil {
		s.Damaged = map[string]int{topic: count}
	} else if count > 0 {
		s.Damaged[topic] += count
	}
}

// dropDamagedRecords deletes the damaged values that Load would read, apart from blocks. Retained values are checked when they are read.
// It returns how many messages and records that loses.
func (s *Store) dropDamagedRecords() (lost int, err error) {
	var deletes []op
	err = s.db.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{})
		defer it.Close()
		for it.Rewind(); it.Valid(); {
			item := it.Item()
			if holdsMessages(item.Key()) || item.Key()[0] == keyRetained[0] {
				it.Seek([]byte{item.Key()[0] + 1})
				continue
			}
			if item.ValueSize() >= liveKeyCheckSize {
				keys, messages, err := s.checkRecord(txn, string(item.Key()))
				if err != nil {
					return err
				}
				for _, key := range keys {
					deletes = append(deletes, op{key: key})
				}
				lost += messages
			}
			it.Next()
		}
		return nil
	})
	if err == nil && len(deletes) > 0 {
		_, err = s.db.apply(deletes)
	}
	return lost, err
}

// checkRecord returns what must go because a record is damaged, and how many losses to count for it.
func (s *Store) checkRecord(txn *badger.Txn, key string) (keys []string, lost int, err error) {
	if _, err = get(txn, key, func([]byte) error { return nil }); !errors.Is(err, ErrDamaged) {
		return nil, 0, err
	}
	if isEssential([]byte(key)) {
		return nil, 0, fmt.Errorf("%s: %w; %s", describeKey([]byte(key)), err, verifyHint(s.options.Dir))
	}
	if err = s.skip([]byte(key), err); err != nil {
		return nil, 0, err
	}
	keys, lost = []string{key}, 1
	switch {
	case key[:1] == keyChange: // its other parts are of no use
		err = scanItems(txn, key[:len(key)-8], func(part *badger.Item) error {
			keys = append(keys, string(part.Key()))
			return nil
		})
	case key[:1] == keySession && len(key) == idEnd: // Load drops its queue
		_, err = decodeIfPresent(txn, keyQueue+key[1:], func(d *decoder) {
			q := d.queueRecord()
			lost += int(q.end - min(q.progress.head(), q.end))
		})
	}
	return keys, lost, err
}
