package retained

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// A page is as much as is read in one go, while the rules stand still. It ends after pageSteps keys,
	// and each stepBytes of the bodies that it holds count as one more. So does each stepTime that programs take on them.
	pageSteps = 512
	stepBytes = 256
	stepTime  = 100 * time.Microsecond
)

// A reader has the stored values as they were at one moment. After its first error it finds nothing.
// Such an error has stopped the store, or comes of its being closed.
type reader struct {
	view *storage.RetainedView
	err  error
}

func (v *Values) newReader() *reader { return &reader{view: v.o.Store.ViewRetained()} }

func (r *reader) close() { r.view.Close() }

func (r *reader) get(view *storage.RetainedView, name string) (value *Value) {
	if r.err == nil {
		value, r.err = view.Get(name)
	}
	return value
}

// values lists those under the names of one topic, newest first. The first is the topic's, and the others are displaced.
func (r *reader) values(names []string) (values []*Value) {
	for _, name := range names {
		if value := r.get(r.view, name); value != nil {
			values = append(values, value)
		}
	}
	slices.Reverse(oldestFirst(values))
	return values
}

// newest returns the value of the topic that has these names, or nil. It may have expired.
func (r *reader) newest(names []string) *Value { return cmp.Or(r.values(names)...) }

// isNewest reports whether a value is newer than all under the other names of its topic. Unless counts is nil, it picks among those.
func (r *reader) isNewest(value *Value, names []string, counts func(name string) bool) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		if name == value.Name || counts != nil && !counts(name) {
			return false
		}
		other := r.get(r.view, name)
		return other != nil && other.Stamp > value.Stamp
	})
}

// withBody returns a value once it has its Body. It returns nil for none, and for one that has expired.
func (r *reader) withBody(value *Value) *Value {
	if value == nil || value.Expired() || !r.readBody(value) {
		return nil
	}
	return value
}

func (r *reader) readBody(value *Value) bool {
	if r.err == nil {
		r.err = r.view.ReadBody(value)
	}
	return r.err == nil
}

// A cursor goes through the values under some filters, and comes to each once.
type cursor struct {
	storage.RetainedCursor
	places topic.Tree[int] // the index of each of Sources
	steps  int             // left in this page
}

// newCursor starts on the names that match any of filters.
func newCursor(filters []string) *cursor {
	var all topic.Tree[string]
	for _, filter := range filters {
		all.Put(filter, filter)
	}
	sources := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(filters))), func(filter string) (covered bool) {
		all.Overlapping(filter, func(other string) {
			covered = covered || topic.Covers(other, filter) && (other < filter || !topic.Covers(filter, other))
		})
		return covered
	})
	return resumeCursor(storage.RetainedCursor{Sources: sources})
}

func resumeCursor(at storage.RetainedCursor) *cursor {
	c := &cursor{RetainedCursor: at}
	for i, filter := range at.Sources {
		c.places.Put(filter, i)
	}
	return c
}

func everyName() *cursor {
	return &cursor{RetainedCursor: storage.RetainedCursor{Sources: []string{storage.EveryName}}}
}

func (c *cursor) isDone() bool { return c.Done == len(c.Sources) }

// firstSource is the index of the first source that overlaps a name or filter, or else the number of sources.
func (c *cursor) firstSource(name string) int {
	first := len(c.Sources)
	c.places.Overlapping(name, func(place int) { first = min(first, place) })
	return first
}

func (c *cursor) overlaps(name string) bool { return c.firstSource(name) < len(c.Sources) }

// scan visits the values of a view in the next page, as its Scan does.
func (c *cursor) scan(r *reader, view *storage.RetainedView, visit func(*Value) (skip string)) {
	for c.steps = pageSteps; c.steps > 0 && !c.isDone() && r.err == nil; {
		from, err := view.Scan(c.Sources[c.Done], c.From, &c.steps, func(value *Value) string {
			if c.Done > 0 && c.firstSource(value.Name) < c.Done {
				return ""
			}
			return visit(value)
		})
		if r.err, c.From = cmp.Or(r.err, err), from; from == nil {
			c.Done++
		}
	}
}

// page returns the values of the next page that keep accepts, with their bodies.
func (c *cursor) page(r *reader, view *storage.RetainedView, keep func(*Value) bool) (values []*Value) {
	c.scan(r, view, func(value *Value) string {
		if keep(value) && r.readBody(value) {
			values = append(values, value)
			c.steps -= value.Body.Size() / stepBytes
		}
		return ""
	})
	return values
}

// standingStill runs work under RulesLock.
func (v *Values) standingStill(work func()) {
	v.o.RulesLock.Lock()
	defer v.o.RulesLock.Unlock()
	work()
}

// eachPage gives use the values of a view that keep accepts, some at a time. The rules stand still for keep, but not for use.
func (v *Values) eachPage(r *reader, view *storage.RetainedView, c *cursor, keep func(*Value) bool, use func([]*Value) error) error {
	for !c.isDone() && r.err == nil {
		var values []*Value
		if v.standingStill(func() { values = c.page(r, view, keep) }); len(values) > 0 {
			r.err = cmp.Or(r.err, use(values))
		}
	}
	return r.err
}

// allNames returns filters for every name of the topics under some filters.
func (v *Values) allNames(filters []string) (names []string) {
	for _, filter := range filters {
		names = append(names, v.o.Rules.AllNames(filter)...)
	}
	return names
}

// Each goes through the values of the topics that have a name under filters, and perhaps of some more. keep is
// shown each while the rules stand still, perhaps without its Body. use is given the stored ones that keep accepts, some
// at a time, while no lock is held. It may be nil if keep accepts none.
func (v *Values) Each(filters []string, keep func(value *Value, names []string) bool, use func([]*Value) error) error {
	var c *cursor
	v.standingStill(func() { c = newCursor(v.allNames(filters)) })
	r := v.newReader()
	defer r.close()
	for _, value := range v.systemValues(c.Sources...) {
		v.standingStill(func() { keep(value, v.o.Rules.Names(value.Name)) })
	}
	return v.eachPage(r, r.view, c, func(value *Value) bool {
		names := v.o.Rules.Names(value.Name)
		return !value.Expired() && r.isNewest(value, names, nil) && keep(value, names)
	}, use)
}

// EachStored gives use the stored values that keep accepts, some at a time. It leaves out none for its name.
func (v *Values) EachStored(keep func(*Value) bool, use func([]*Value) error) error {
	r := v.newReader()
	defer r.close()
	return v.eachPage(r, r.view, everyName(), func(value *Value) bool { return !value.Expired() && keep(value) }, use)
}

// MayHaveAny is false if no topic with a name under a filter has a value. The rules must stand still.
func (v *Values) MayHaveAny(filter string) (found bool) {
	r, c := v.newReader(), newCursor(v.o.Rules.AllNames(filter))
	defer r.close()
	c.scan(r, r.view, func(*Value) string {
		found, c.steps = true, 0
		return ""
	})
	return found || !c.isDone() || len(v.systemValues(c.Sources...)) > 0
}

// Levels lists the levels of actual topics directly under a prefix, which is empty or ends in a slash, that have
// a value or lead to one. It says of each whether it does the latter.
func (v *Values) Levels(prefix string) (hasChildren map[string]bool) {
	hasChildren = map[string]bool{}
	if topic.HasWildcard(prefix) {
		return hasChildren
	}
	note := func(actual string) {
		if rest, under := strings.CutPrefix(actual, prefix); under {
			level, _, deeper := strings.Cut(rest, "/")
			hasChildren[level] = hasChildren[level] || deeper
		}
	}
	// addsNothing reports whether the actual topics under a filter can tell no more than is known.
	addsNothing := func(actuals string) bool {
		rest, under := strings.CutPrefix(actuals, prefix)
		return under && hasChildren[topic.Root(rest)] || prefix != "" && !topic.Overlap(actuals, prefix+topic.Rest)
	}
	for _, value := range v.systemValues(virtualtopic.System + "/" + topic.Rest) {
		note(value.Name)
	}
	c := everyName()
	if prefix != "" {
		v.standingStill(func() { c = newCursor(v.o.Rules.AllNames(prefix + topic.Rest)) })
	}
	r, last := v.newReader(), ""
	defer r.close()
	visit := func(value *Value) (skip string) {
		name, before := value.Name, last
		last = name
		note(v.o.Rules.Actual(name))
		for end := range len(name) {
			if end > 0 && name[end] == '/' && !strings.HasPrefix(before, name[:end+1]) &&
				!slices.ContainsFunc(v.o.Rules.Actuals(name[:end+1]+topic.Rest), func(actuals string) bool { return !addsNothing(actuals) }) {
				return name[:end]
			}
		}
		return ""
	}
	for !c.isDone() && r.err == nil {
		v.standingStill(func() { c.scan(r, r.view, visit) })
	}
	return hasChildren
}
