package torture

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// This file follows the messages on which a program has failed. Each must be in the aside of that program's rule,
// so the operator reads a rule's before it removes the rule, and all of them at the end.

// A failure is a version of a message that a rule has set aside, with the mark of the program that failed.
type failure struct {
	version
	mark string
}

// A discard is the time from which the operator's list of what a rule has set aside may lack some, until the rule has gone with them.
type discard struct {
	of slot
	window
}

type asideItem struct {
	Cause, Payload string
	Size           int
}

func (s slot) hasBacklog() bool { return s.kind == "split" || s.kind == "push" || s.kind == "proxy" }

// prepareDiscard has a change discard what the rules that it removes have set aside, once that has been read. It
// reports false for a change that cannot, since that would delete a backlog too.
func (op *operator) prepareDiscard(c *change) (possible bool, _ error) {
	var removed []slot
	touchesBacklog := false
	for s, old := range op.inForce {
		switch r, stays := c.result[s]; {
		case s.hasBacklog():
			touchesBacklog = touchesBacklog || r != old
		case !stays || !s.replaces() && r != old:
			removed = append(removed, s)
		}
	}
	if touchesBacklog || len(removed) == 0 {
		return !slices.ContainsFunc(removed, func(s slot) bool { return op.inForce[s].mapper.mayFail() || op.inForce[s].unmapper.mayFail() }), nil
	}
	c.request.(step)["discard"] = true
	op.ledger.write(func(now tick) {
		for _, s := range removed {
			op.ledger.discards = append(op.ledger.discards, discard{s, window{now, never}})
		}
	})
	return true, op.readAside(removed)
}

// endDiscards notes that no change is under way.
func (l *ledger) endDiscards(now tick) {
	for i := len(l.discards) - 1; i >= 0 && l.discards[i].until == never; i-- {
		l.discards[i].until = now
	}
}

// readAllAside is for when the operator has finished.
func (op *operator) readAllAside() error {
	defer func() { op.conn.close() }()
	if err := op.connect(); err != nil {
		return err
	}
	return op.readAside(slices.Collect(maps.Keys(op.inForce)))
}

// readAside leaves out the retained roots, since the model follows only what is stored there, and not what is delivered at once.
func (op *operator) readAside(slots []slot) error {
	for _, s := range only(slots, func(s slot) bool { return !s.hasBacklog() && !slices.Contains(retainedRoots, s.key) }) {
		for request := (step{"id": op.ids[s], "limit": 1000}); request["cursor"] != ""; {
			r, err := op.ask("aside", request)
			if err != nil {
				return err
			} else if !r.OK && op.inForce[s].mapper.exists() {
				return fmt.Errorf("%w: aside %s was refused: %s", errMisconduct, op.ids[s], r.Error)
			}
			for _, item := range r.Aside {
				if !op.noteAside(s, item) {
					return fmt.Errorf("%w: %s has set aside what none of its programs fails on: %+v", errMisconduct, op.ids[s], item)
				}
			}
			request["cursor"] = r.Cursor
		}
	}
	return nil
}

func (op *operator) noteAside(s slot, item asideItem) (isRight bool) {
	p := op.programs[strings.TrimLeftFunc(item.Cause, func(c rune) bool { return c != '<' })]
	op.ledger.write(func(tick) {
		v, known := identify(item.Payload, item.Size, op.ledger.messages)
		if isRight = known && p.of == s && p.fails == v.level; isRight {
			op.ledger.aside[failure{v, p.mark}] = true
		}
	})
	return isRight
}

// isAccountedFor is true if a message on which a program has failed was set aside, or may have been discarded unread.
func (l *ledger) isAccountedFor(m *message, s shape) bool {
	return l.aside[failure{version{m, s.marks}, s.failed.mark}] ||
		slices.ContainsFunc(l.discards, func(d discard) bool { return d.of == s.failed.of && d.overlaps(m.routed) })
}
