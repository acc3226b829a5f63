package persistence

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/storage"
)

// saveRetained stores the retained values. newer has, by topic, the IDs of messages that take the place of Mosquitto's.
func (im *importer) saveRetained(newer map[string]uint64) error {
	indexes, err := im.retainedByTopic()
	if err != nil {
		return err
	}
	// The stamps keep the order of publishing, and end before now.
	firstStamp := time.Now().UnixNano() - int64(len(im.db.messages)+len(newer))
	for _, index := range indexes {
		if err := im.saveValue(im.db.messages[index].id, firstStamp+int64(index), newer); err != nil {
			return err
		}
		if err := im.progress.advance(savingWork); err != nil {
			return err
		}
	}
	for i, id := range slices.Sorted(maps.Values(newer)) {
		if err := im.saveValue(id, firstStamp+int64(len(im.db.messages)+i), nil); err != nil {
			return err
		}
	}
	return nil
}

func (im *importer) saveValue(id uint64, stamp int64, newer map[string]uint64) error {
	m, err := im.readMessage(id)
	if err != nil {
		return err
	}
	switch _, isReplaced := newer[m.topic]; {
	case isReplaced, len(m.body.Payload) == 0:
	case m.refusal != nil:
		im.notes.add(leftOut("Retained values", m.refusal), m.topic, 1)
	default:
		m.body.Retain = true
		im.noteLimits(m.topic)
		im.store.SaveRetained(&storage.RetainedValue{Name: m.topic, PublishedAs: m.topic, Stamp: stamp, Publisher: m.publisher, Body: m.body})
		im.report.Retained++
	}
	return im.store.CatchUp()
}

// retainedByTopic returns the indexes of the retained messages, nearly in the store's order. Writing a million in any
// other takes twice as long, since each commit then reads and rewrites tables all over the store.
func (im *importer) retainedByTopic() ([]uint32, error) {
	type place struct {
		topic [36]byte // how it begins, with a NUL for each slash, as in the store's keys
		index uint32
	}
	places := make([]place, 0, im.db.retained)
	for index, entry := range im.db.messages {
		if !entry.retained {
			continue
		}
		m, err := im.db.read(entry.id)
		if err = cmp.Or(err, im.progress.advance(readingWork)); err != nil {
			return nil, err
		}
		p := place{index: uint32(index)}
		copy(p.topic[:], bytes.ReplaceAll(m.topic, []byte("/"), []byte{0}))
		places = append(places, p)
	}
	slices.SortFunc(places, func(a, b place) int { return bytes.Compare(a.topic[:], b.topic[:]) })
	indexes := make([]uint32, len(places))
	for i, p := range places {
		indexes[i] = p.index
	}
	return indexes, nil
}
