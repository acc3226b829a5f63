// Package births keeps the last Sparkplug birth of each edge node and device, and decodes their messages by it.
//
// All are in memory, so a lookup reads no disk and waits for no commit. The lock is the last in the broker's order.
package births

import (
	"cmp"
	"container/list"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/mapping"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/sparkplug"
	"github.com/vtmq/vtmq/storage"
)

// MaxBytes is about the most memory that a broker's births take. They take less on disk.
const MaxBytes = 128 << 20

// entryCost is about what a birth takes in the table's maps and list.
const entryCost = 512

// A Store is where births are kept.
type Store interface {
	storage.Births
	Full() error
}

// A Table has the births of one broker.
type Table struct {
	store    Store
	maxBytes int
	log      *slog.Logger
	warning  rate.Sometimes

	mu         sync.Mutex
	nodes      map[node]map[string]*entry // by device, which is empty for the node's own
	byUse      list.List                  // of *entry, the longest unused first
	bytes      int
	lastNumber uint64
}

type node struct{ tenant, group, id string }

type entry struct {
	storage.Birth
	topic    sparkplug.Topic
	bytes    int
	isStored bool
	place    *list.Element
}

// Load makes a table of the stored births. Past maxBytes, it forgets those that have been unused for longest.
func Load(store Store, stored []storage.Birth, maxBytes int, log *slog.Logger) *Table {
	t := &Table{store: store, maxBytes: maxBytes, log: log, warning: rate.Sometimes{Interval: time.Minute}, nodes: map[node]map[string]*entry{}}
	slices.SortFunc(stored, func(a, b storage.Birth) int { return cmp.Compare(a.Number, b.Number) })
	for _, birth := range stored {
		t.add(&entry{Birth: birth, topic: sparkplug.ParseTopic(birth.Topic), bytes: birth.Bytes(), isStored: true})
		t.lastNumber = birth.Number
	}
	return t
}

// Note makes a birth the one that holds under each of some names on which births are published. The caller
// is in an atomic section of the store. While that is full, the birth is kept only in memory.
func (t *Table) Note(names []string, birth *sparkplug.Birth) (ticket storage.Ticket) {
	hasRoom, size := t.store.Full() == nil, birth.Bytes()
	var forgotten string
	t.mu.Lock()
	t.lastNumber++
	for _, name := range names {
		e := &entry{Birth: storage.Birth{Topic: name, Number: t.lastNumber, Birth: birth}, topic: sparkplug.ParseTopic(name), bytes: size, isStored: hasRoom}
		ticket = max(ticket, t.removeReplaced(e))
		if t.add(e); hasRoom {
			ticket = t.store.SaveBirth(e.Birth)
		}
		for t.bytes > t.maxBytes {
			unused := t.byUse.Front().Value.(*entry)
			forgotten = unused.Topic
			t.remove(unused)
		}
	}
	t.mu.Unlock()
	if forgotten != "" {
		t.warning.Do(func() {
			t.log.Warn("too many Sparkplug births; those that have been unused for longest are forgotten", "limit_bytes", t.maxBytes, "topic", message.Clip(forgotten))
		})
	}
	return ticket
}

// removeReplaced removes the births that a new one ends. A node's ends those of its devices too, since it may
// give their aliases to other metrics. One that is dated no earlier is spared: it has only overtaken the node's. mu is held.
func (t *Table) removeReplaced(e *entry) (ticket storage.Ticket) {
	all := t.nodes[nodeOf(e.topic)]
	if old := all[e.topic.Device]; old != nil {
		ticket = t.remove(old)
	}
	if e.topic.Device == "" {
		for _, device := range all {
			if e.Timestamp == 0 || device.Timestamp < e.Timestamp {
				ticket = max(ticket, t.remove(device))
			}
		}
	}
	return ticket
}

func nodeOf(topic sparkplug.Topic) node { return node{topic.Tenant, topic.Group, topic.Node} }

func (t *Table) add(e *entry) {
	n := nodeOf(e.topic)
	if t.nodes[n] == nil {
		t.nodes[n] = map[string]*entry{}
	}
	e.bytes += entryCost + len(e.Topic)
	t.nodes[n][e.topic.Device], e.place, t.bytes = e, t.byUse.PushBack(e), t.bytes+e.bytes
}

func (t *Table) remove(e *entry) storage.Ticket {
	n := nodeOf(e.topic)
	if delete(t.nodes[n], e.topic.Device); len(t.nodes[n]) == 0 {
		delete(t.nodes, n)
	}
	t.byUse.Remove(e.place)
	if t.bytes -= e.bytes; !e.isStored {
		return 0
	}
	return t.store.DeleteBirth(e.Topic)
}

// Decode decodes a message on a topic that has these names. If several are Sparkplug's, it takes the newest
// birth under any of them, so that a birth from before a forward still holds.
func (t *Table) Decode(names []string, payload []byte) (value, details mapping.Value, err error) {
	var first sparkplug.Topic
	var newest storage.Birth
	for _, name := range names {
		if topic := sparkplug.ParseTopic(name); topic.Type != "" {
			if birth := t.use(topic); birth.Number > newest.Number {
				newest = birth
			}
			first = cmp.Or(first, topic)
		}
	}
	return sparkplug.Decode(first, newest.Birth, payload)
}

// use returns the birth of a topic's node or device, which is zero if there is none.
func (t *Table) use(topic sparkplug.Topic) storage.Birth {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.nodes[nodeOf(topic)][topic.Device]
	if e == nil {
		return storage.Birth{}
	}
	t.byUse.MoveToBack(e.place)
	return e.Birth
}
