package storage

import (
	"math"

	"github.com/dgraph-io/badger/v4"
)

// A merger goes through the shared entries of one follower, in their order. It holds a copy of its runs.
type merger struct {
	cursors []cursor // one for each run
	next    uint64   // the number of the first entry that they have left
}

type cursor struct {
	shared uint64
	span
	// probedOrder is that of the entry before probedEnd, which is 0 until one has been read.
	probedEnd, probedOrder uint64
}

func (f *follower) merger() *merger {
	m := &merger{next: f.passed, cursors: make([]cursor, len(f.runs))}
	for i, r := range f.runs {
		m.cursors[i] = cursor{shared: r.shared.id, span: span{r.from, r.from + r.length()}}
	}
	return m
}

// keyOf returns the key of the entry with some number, and passes it.
func (m *merger) keyOf(txn *badger.Txn, number uint64) (string, error) {
	if number < m.next {
		return "", errMissing
	}
	if err := m.skipTo(txn, number); err != nil {
		return "", err
	}
	c, err := m.step(txn, 1)
	if err != nil {
		return "", err
	}
	return sharedEntryKey(c.shared, c.from-1), nil
}

// skipTo passes the entries before some number. Its cost grows with the logarithm of how many they are.
func (m *merger) skipTo(txn *badger.Txn, number uint64) error {
	for m.next < number {
		if _, err := m.step(txn, number-m.next); err != nil {
			return err
		}
	}
	return nil
}

// step passes some of the first count entries, all from one cursor. It looks an equal share of count ahead in
// each. The cursor with the earliest entry there has fewer than count entries before that one in all.
func (m *merger) step(txn *badger.Txn, count uint64) (best *cursor, _ error) {
	var live uint64
	for _, c := range m.cursors {
		live += min(c.to-c.from, 1)
	}
	if live == 0 {
		return nil, errMissing
	}
	var bestEnd uint64
	for i := range m.cursors {
		c := &m.cursors[i]
		end := min(c.from+max(count/live, 1), c.to)
		if end == c.from {
			continue
		}
		if live > 1 && c.probedEnd != end {
			// An entry that is not there belongs to the commit that is being made, so it is later than the others.
			c.probedEnd, c.probedOrder = end, math.MaxUint64
			if _, err := decodeIfPresent(txn, sharedEntryKey(c.shared, end-1), func(d *decoder) { c.probedOrder = d.number() }); err != nil {
				return nil, err
			}
		}
		if best == nil || c.probedOrder < best.probedOrder {
			best, bestEnd = c, end
		}
	}
	m.next, best.from = m.next+bestEnd-best.from, bestEnd
	return best, nil
}
