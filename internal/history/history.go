// Package history is the numbered record of operators' changes, and works out how to take one back.
//
// The revision is the number of the latest change. Callers make one change at a time.
package history

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// The oldest changes are forgotten past either of these.
	maxChanges = 10_000
	maxRules   = 250_000
	// maxNamed is how many changes one error names.
	maxNamed = 10
)

// A Log can be read while it is added to. Its entries never change.
type Log struct {
	store storage.History

	mu      sync.RWMutex
	changes []*storage.Change // oldest first, numbered without gaps
	rules   int               // in all of them
}

// Open takes over the stored changes.
func Open(store storage.History, changes []*storage.Change) *Log {
	l := &Log{store: store, changes: changes}
	for _, c := range changes {
		l.rules += size(c)
	}
	return l
}

func size(c *storage.Change) int { return len(c.Added) + len(c.Removed) + len(c.Moved) + len(c.Users) }

// Revision is 0 before the first change.
func (l *Log) Revision() uint64 {
	if latest := l.Latest(); latest != nil {
		return latest.Number
	}
	return 0
}

// Latest is nil before the first change.
func (l *Log) Latest() *storage.Change {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if len(l.changes) == 0 {
		return nil
	}
	return l.changes[len(l.changes)-1]
}

// Change returns the one with a number, or nil.
func (l *Log) Change(number uint64) *storage.Change {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if len(l.changes) == 0 || number-l.changes[0].Number >= uint64(len(l.changes)) {
		return nil
	}
	return l.changes[number-l.changes[0].Number]
}

// Add numbers and stores a change. The caller puts what was changed in the same commit.
func (l *Log) Add(c *storage.Change) storage.Ticket {
	c.Number, c.Time = l.Revision()+1, time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changes, l.rules = append(l.changes, c), l.rules+size(c)
	for len(l.changes) > maxChanges || l.rules > maxRules && len(l.changes) > 1 {
		l.store.DeleteChange(l.changes[0])
		l.rules -= size(l.changes[0])
		l.changes[0], l.changes = nil, l.changes[1:]
	}
	return l.store.SaveChange(c)
}

// An Entry is a change, with the one that has undone it if that still stands.
type Entry struct {
	*storage.Change
	UndoneBy uint64
}

// Entries lists the history, newest first.
func (l *Log) Entries() []Entry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	entries, undoneBy := make([]Entry, 0, len(l.changes)), map[uint64]uint64{}
	for _, c := range slices.Backward(l.changes) {
		if entries = append(entries, Entry{c, undoneBy[c.Number]}); c.Undoes != 0 && undoneBy[c.Number] == 0 {
			undoneBy[c.Undoes] = c.Number
		}
	}
	return entries
}

// CheckRevision refuses a change that was based on an earlier revision.
func (l *Log) CheckRevision(revision uint64) error {
	switch now := l.Revision(); {
	case revision == now:
		return nil
	case revision > now:
		return fmt.Errorf("there is no revision %d; the latest is %d", revision, now)
	default:
		later := slices.DeleteFunc(l.Entries(), func(e Entry) bool { return e.Number <= revision })
		return fmt.Errorf("revision %d is out of date, since %s; look again, and base the change on revision %d", revision, describeEntries(later), now)
	}
}

func describeEntries(entries []Entry) string {
	var names []string
	for _, e := range entries[:min(len(entries), maxNamed)] {
		names = append(names, fmt.Sprintf("change %d by %s (%s)", e.Number, e.Who, e.Summary))
	}
	if more := len(entries) - maxNamed; more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	return strings.Join(names, " and ")
}

// Specs converts rules for the history. It leaves out a draining rule, which counts as removed.
func Specs(rules []*virtualtopic.Rule) []storage.NumberedSpec {
	specs := make([]storage.NumberedSpec, 0, len(rules))
	for _, rule := range rules {
		if !rule.Draining {
			specs = append(specs, storage.NumberedSpec{Number: rule.Number, Spec: &rule.Spec})
		}
	}
	return specs
}

// Summary describes a change of rules in one line.
func Summary(removed, added []storage.NumberedSpec) string {
	switch {
	case len(added) == 1 && len(removed) == 0:
		return added[0].String() + clientSuffix(added[0])
	case len(added) == 0 && len(removed) == 1:
		return "remove " + TextWithClients(removed[0])
	case len(added) == 1 && len(removed) == 1:
		return added[0].String() + clientSuffix(added[0]) + ", in place of " + TextWithClients(removed[0])
	}
	return fmt.Sprintf("rules made: %d, removed: %d", len(added), len(removed))
}

// clientSuffix names the clients of a bind or subscribe rule, which may be all that tells two apart.
func clientSuffix(s storage.NumberedSpec) string {
	switch {
	case s.Kind == virtualtopic.Quota:
		return "" // Its own text says whom it is for.
	case s.Client != "" && s.User != "":
		return " for client " + s.Client + " of user " + s.User
	case s.Client != "":
		return " for client " + s.Client
	case s.User != "":
		return " for user " + s.User
	}
	return ""
}

// TextWithClients is Text, and whom the rule is for.
func TextWithClients(s storage.NumberedSpec) string { return Text(s) + clientSuffix(s) }

// Text describes one rule, with its ID.
func Text(s storage.NumberedSpec) string {
	return (&virtualtopic.Rule{Spec: *s.Spec, Number: s.Number}).String()
}
