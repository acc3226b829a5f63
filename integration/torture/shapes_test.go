package torture

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// This file models payloads, as docs/mapping.md has them. Each program adds a mark of its own to a payload,
// so what arrives shows which programs have run, and in what order.

// A program is a map or an unmap. The zero value is none.
type program struct {
	mark string
	of   slot
	// These are the levels of the messages on which it fails, and for which it has no result. noLevel is none.
	fails, skips int
}

const noLevel = -1

func anyProgram(random *rand.Rand, field string, of slot) program {
	someLevel := func() int { return pick(random, noLevel, noLevel, random.IntN(levels)) }
	return program{fmt.Sprintf("<%s %x>", field, random.Uint32()), of, someLevel(), someLevel()}
}

func (p program) exists() bool { return p.mark != "" }

func (p program) mayFail() bool { return p.exists() && p.fails != noLevel }

func (p program) text() string {
	if !p.exists() {
		return ""
	}
	return fmt.Sprintf(`if .level == %d then error(%q) elif .level == %d then empty else .marks += %[2]q end`, p.fails, p.mark, p.skips)
}

func (p program) String() string {
	if !p.exists() {
		return ""
	}
	return fmt.Sprintf("%s (fails on %d, skips %d)", p.mark, p.fails, p.skips)
}

// payload is the message after the programs that have left some marks. As it is published, it has spaces and
// an order of keys that any program would change. No float holds its integer.
func (m *message) payload(marks string) string {
	const big = "18446744073709551617"
	padding := strings.Repeat(".", m.padding)
	if marks == "" {
		return fmt.Sprintf(`{"number": %d, "level": %d, "big": %s, "padding": "%s"}`, m.number, m.level, big, padding)
	}
	return fmt.Sprintf(`{"big":%s,"level":%d,"marks":"%s","number":%d,"padding":"%s"}`, big, m.level, marks, m.number, padding)
}

// A version is a message after some programs.
type version struct {
	*message
	marks string
}

// identify finds the version that a payload is, byte for byte. The payload may be the first bytes of so many.
func identify(payload string, size int, among []*message) (v version, ok bool) {
	var body struct {
		Number int
		Marks  string
	}
	head, _, _ := strings.Cut(payload, `"padding"`)
	if json.Unmarshal([]byte(head+`"":0}`), &body) != nil || body.Number < 0 || body.Number >= len(among) {
		return v, false
	}
	v = version{among[body.Number], body.Marks}
	want := v.payload(v.marks)
	return v, len(want) == size && strings.HasPrefix(want, payload)
}

// A way is the programs between two names. An unmap that a forward lacks is there as the zero program.
type way []program

// way goes along the forwards from one root of a topic, until the other's have joined them, and then back along those.
func (rs ruleSet) way(from, to string) (w way) {
	for ; !rs.passes(to, from); from = rs[forwardOf(from)].to {
		w = w.then(rs[forwardOf(from)].mapper)
	}
	for turn := len(w); to != from; to = rs[forwardOf(to)].to {
		if forward := rs[forwardOf(to)]; forward.mapper.exists() {
			w = slices.Insert(w, turn, forward.unmapper)
		}
	}
	return w
}

// then adds a rule's map, if it has one.
func (w way) then(p program) way {
	if !p.exists() {
		return w
	}
	return append(slices.Clip(w), p)
}

func (w way) isBlocked() bool { return slices.Contains(w, program{}) }

// A shape is what a way has made of a message. If a program has failed, marks are those that it was given.
type shape struct {
	marks  string
	failed program
	isGone bool // it has failed, or there is no result
}

func (w way) run(m *message, marks string) shape {
	if w.isBlocked() {
		return shape{isGone: true}
	}
	for _, p := range w {
		switch m.level {
		case p.fails:
			return shape{marks, p, true}
		case p.skips:
			return shape{isGone: true}
		}
		marks += p.mark
	}
	return shape{marks: marks}
}
