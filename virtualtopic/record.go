package virtualtopic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

const (
	// DefaultKeep is how long a record rule keeps messages unless it says otherwise.
	DefaultKeep = "24h"
	// maxRecordRules bounds them, since each has a chunk in memory and a replay may read them all.
	maxRecordRules = 1000
	longestKeep    = 100 * 365 * 24 * time.Hour
)

// Retention is the part of a Spec that only a record rule has.
type Retention struct {
	// Keep is a duration, as it was written, and always with its unit.
	Keep string `json:"keep"`
	// MaxSize is in bytes, and 0 if there is no limit.
	MaxSize int64 `json:"max_size,omitempty"`
}

// Duration is that of a Keep which has been checked.
func (r Retention) Duration() time.Duration {
	keep, _ := message.ParseDuration(r.Keep)
	return keep
}

func (r Retention) String() string {
	text := "for " + cmp.Or(r.Keep, DefaultKeep)
	if r.MaxSize > 0 {
		text += ", up to " + humanize.Bytes(uint64(r.MaxSize))
	}
	return text
}

// retention is zero for a rule of another kind.
func (s Spec) retention() Retention { return *cmp.Or(s.Retention, new(Retention)) }

// checkRecord also fills in the default, and the unit of a bare number, so that 7 is not taken for days when it is shown.
func (r *Rule) checkRecord() error {
	r.Retention = &Retention{cmp.Or(r.retention().Keep, DefaultKeep), r.retention().MaxSize}
	switch keep, err := message.ParseDuration(r.Retention.Keep); {
	case err != nil:
		return fmt.Errorf("keep: %w", err)
	case keep < time.Second || keep > longestKeep:
		return errors.New("keep must be between 1s and 36500d")
	case strings.Trim(r.Retention.Keep, "0123456789") == "":
		r.Retention.Keep += "s"
	}
	return nil
}

func (t *Table) checkRecordCount() error {
	if len(t.recordRules) > maxRecordRules {
		return fmt.Errorf("a broker can have at most %d record rules", maxRecordRules)
	}
	return nil
}

// RecordRules lists them, oldest first, with those that only wait for their messages to age out.
func (t *Table) RecordRules() []*Rule {
	return slices.SortedFunc(slices.Values(t.recordRules), oldestFirst)
}

// RecordedTenant is the one tenant whose topics a record rule is for, or empty.
func (r *Rule) RecordedTenant() string {
	if tenant := topic.TenantOf(r.from.filter); !topic.HasWildcard(tenant) {
		return tenant
	}
	return ""
}

// RecordsAll reports whether a record rule takes every message under a filter.
func (r *Rule) RecordsAll(filter string) bool {
	return r.When == "" && !r.Draining && covers(r.from.mask, filter)
}

// A Recorder is a record rule that takes a topic. It records the message as it arrived, if a result
// of Mapping passes Tests. So its condition sees the shape of the name that it was written for.
type Recorder struct {
	Rule    *Rule
	Tests   []Test
	Mapping *Mapping
}

// Recorders lists those of a topic, oldest first.
func (t Topic) Recorders() (recorders []Recorder) {
	if t.table.records.Empty() {
		return nil
	}
	for _, rule := range t.table.recordRulesFor(t.Names) {
		switch name, _ := t.matchedBy(rule, Client{}); {
		case rule.Draining:
		case rule.When == "":
			recorders = append(recorders, Recorder{Rule: rule})
		default:
			recorders = append(recorders, Recorder{rule, rule.tests(name), t.ShapeOf(name)})
		}
	}
	return recorders
}

// OtherName is empty if a record rule matches the name that the topic's message has arrived on. Otherwise it is
// a filter for that name and its like, which the rule takes through a forward.
func (t Topic) OtherName(rule *Rule) string {
	if !rule.Matches(t.Used) {
		for _, mask := range t.table.allNames(rule.from.mask) {
			if overlap(mask, t.Used) {
				return filterOf(mask)
			}
		}
	}
	return ""
}

func (t *Table) recordRulesFor(masks []string) (rules []*Rule) {
	for _, mask := range masks {
		t.records.Overlapping(mask, func(r *Rule) { rules = append(rules, r) })
	}
	slices.SortFunc(rules, oldestFirst)
	return slices.Compact(rules)
}

// Recorded returns filters for every name of the topics that c can receive through a filter, and the rules that record any of those.
func (t *Table) Recorded(c Client, filter string) (names []string, rules []*Rule) {
	var masks []string
	for _, source := range t.sources(c, filter) {
		masks = append(masks, t.allNames(source)...)
	}
	rules = t.recordRulesFor(masks)
	return filtersOf(masks), rules
}

// Tested is the Encounter of a rule that has a condition and does not map, if that is one for the topic and publisher.
func (t Topic) Tested(rule *Rule, publisher Client) (_ Encounter, ok bool) {
	who := anyone
	if rule.Kind == Bind || rule.Kind == Copy {
		who = publisher
	}
	name, ok := t.matchedBy(rule, who)
	if !ok || rule.Kind == Bind && !rule.IsFor(publisher) {
		return Encounter{}, false
	}
	return Encounter{Rule: rule, Name: name, Mapping: rule.admitAfter(t.ShapeOf(name), name, t.Names, rule.tests(name))}, true
}
