package persistence

import (
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/storage"
)

// saveRetained stores the retained values. newer has, by topic, the IDs of messages that take the place of Mosquitto's.
func (im *importer) saveRetained(newer map[string]uint64) error {
	// The stamps keep the order of publishing, and end before now.
	stamp := time.Now().UnixNano() - int64(len(im.db.messages)+len(newer))
	save := func(id uint64) error {
		m, err := im.readMessage(id)
		if err != nil {
			return err
		}
		switch newerID, isReplaced := newer[m.topic]; {
		case isReplaced && newerID != id, len(m.body.Payload) == 0:
		case m.refusal != nil:
			im.notes.add(leftOut("Retained values", m.refusal), m.topic, 1)
		default:
			stamp++
			m.body.Retain = true
			im.noteLimits(m.topic)
			im.store.SaveRetained(&storage.RetainedValue{Name: m.topic, PublishedAs: m.topic, Stamp: stamp, Publisher: m.publisher, Body: m.body})
			im.report.Retained++
		}
		return im.store.CatchUp()
	}
	for _, entry := range im.db.messages {
		if !entry.retained {
			continue
		}
		if err := save(entry.id); err != nil {
			return err
		}
		if err := im.progress.wrote(1); err != nil {
			return err
		}
	}
	for _, id := range slices.Sorted(maps.Values(newer)) {
		if err := save(id); err != nil {
			return err
		}
	}
	return nil
}
