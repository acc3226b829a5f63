package virtualtopic

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/mapping"
	"github.com/vtmq/vtmq/internal/message"
)

// Programs are the fields with which a rule changes payloads.
type Programs struct {
	Decode Decoder `json:"decode,omitempty"`
	// Map and Unmap are jq programs. Unmap is for the messages that go from a forward's new name to its old one.
	Map   string `json:"map,omitempty"`
	Unmap string `json:"unmap,omitempty"`
}

// A Decoder turns a binary payload into JSON.
type Decoder string

// Sparkplug decodes Sparkplug B.
const Sparkplug Decoder = "sparkplug"

// compiled are the programs of a rule.
type compiled struct {
	mapper, unmapper *mapping.Program
}

var errOperatorsOnly = message.Refuse(message.NotAuthorized,
	"only an operator's rule may have map, decode, {key} or {payload...}; an operator makes one by giving client or user")

// Maps reports whether the rule reads payloads for more than a condition, and so can fail on a message.
func (r *Rule) Maps() bool { return r.programs != nil }

// compilePrograms comes after parse.
func (r *Rule) compilePrograms() (err error) {
	usesData := slices.ContainsFunc(r.to, pattern.usesData)
	switch {
	case r.Programs == Programs{} && !usesData:
		return nil
	case r.Owner.IsClient():
		return errOperatorsOnly
	case usesData && r.Kind != Copy && r.Kind != Bind:
		return fmt.Errorf("a %s cannot take a name from the payload; only the to of a copy or bind can have {key} or {payload...}", r.Kind)
	case r.Decode != "" && r.Decode != Sparkplug:
		return fmt.Errorf("decode: %q is not known; the only decoder is %s", r.Decode, Sparkplug)
	case r.Kind == Forward && r.Map == "":
		return errors.New("unmap needs map, which says what becomes of a message on the old name; a map of . passes it on as it is")
	}
	r.programs = new(compiled)
	if r.Map != "" {
		if r.programs.mapper, err = mapping.Compile(r.Map, r.from.levelNames()); err != nil {
			return fmt.Errorf("map: %w", err)
		}
	}
	if r.Unmap != "" {
		if r.programs.unmapper, err = mapping.Compile(r.Unmap, r.from.levelNames()); err != nil {
			return fmt.Errorf("unmap: %w", err)
		}
	}
	return nil
}

// samePrograms reports whether two rules with the same patterns make the same of a payload.
// A program knows the levels by their names.
func (r *Rule) samePrograms(other *Rule) bool {
	return r.Programs == other.Programs && (r.Programs == Programs{} || slices.Equal(r.from.levelNames(), other.from.levelNames()))
}

// A Mapping is the steps that take a payload from how it was published to how some receiver gets it. It is
// the last of them, and leads back to the first. The nil Mapping leaves the payload as it is. None ever changes.
type Mapping struct {
	Before *Mapping
	Action Action
	Rule   *Rule
	// Topic is the name under which the message comes to the rule.
	Topic string

	// Program and Levels, the values of the rule's wildcards, are for MapStep and UnmapStep.
	// A rule that has no unmap has no Program for it, and lets no message through.
	Program *mapping.Program
	Levels  []string
	// Names are all of the topic's, for DecodeStep.
	Names []string
	// Tests are for WhenStep.
	Tests []Test
}

// An Action is what one step of a Mapping does.
type Action string

// The actions, each named after its field.
const (
	DecodeStep Action = "decode"
	WhenStep   Action = "when"
	MapStep    Action = "map"
	UnmapStep  Action = "unmap"
)

// MapAfter adds the rule's map to before, if it has one. name is one that the rule's from matches.
func (r *Rule) MapAfter(before *Mapping, name string) *Mapping {
	if r.Map == "" {
		return before
	}
	return &Mapping{Before: before, Action: MapStep, Rule: r, Topic: name, Program: r.programs.mapper, Levels: r.levelsOf(name)}
}

// UnmapAfter adds the way back from the name that a rule's to gives, to the one under its from, if their payloads differ.
func (r *Rule) UnmapAfter(before *Mapping, toName, fromName string) *Mapping {
	if r.Map == "" && r.Unmap == "" {
		return before
	}
	return &Mapping{Before: before, Action: UnmapStep, Rule: r, Topic: toName, Program: r.programs.unmapper, Levels: r.levelsOf(fromName)}
}

// admitAfter adds what comes before a rule's map: its decoder, and then conditions. names are all of the topic's.
func (r *Rule) admitAfter(before *Mapping, name string, names []string, tests []Test) *Mapping {
	if r.Decode != "" {
		before = &Mapping{Before: before, Action: DecodeStep, Rule: r, Topic: name, Names: names}
	}
	if len(tests) > 0 {
		before = &Mapping{Before: before, Action: WhenStep, Rule: r, Topic: name, Tests: tests}
	}
	return before
}

func (r *Rule) levelsOf(name string) []string {
	captured, _ := r.from.match(name, anyone)
	return captured.singles
}

// FromRemote marks the retained values that have come from a proxy's remote, and so have its shape already.
// It is no Source of a Republish, since those are odd.
func (r *Rule) FromRemote() uint64 { return r.Lineage << 1 }

// Steps lists them from the first.
func (m *Mapping) Steps() (steps []*Mapping) {
	for ; m != nil; m = m.Before {
		steps = append(steps, m)
	}
	slices.Reverse(steps)
	return steps
}

// BeginsWith reports whether the first step is that of a rule, or of one that it has replaced.
func (m *Mapping) BeginsWith(rule *Rule) bool {
	return m != nil && m.Steps()[0].Rule.Lineage == rule.Lineage
}

// IsBlocked reports whether the way leads back through a rule that has no unmap.
func (m *Mapping) IsBlocked() bool {
	return m != nil && (m.Action == UnmapStep && m.Program == nil || m.Before.IsBlocked())
}
