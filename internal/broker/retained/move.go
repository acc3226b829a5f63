package retained

import (
	"slices"

	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A new forward moves values to their new topic. When a forward is undone or gets another to, the
// values that were published under its old name return to where that name now leads, and those that it
// displaced come back. No rule joins the old name to the first target any more, so whoever touches
// a topic meanwhile first returns what belongs to it, and what lies on it.

// A Step runs one batch of work while the rules stand still, and returns once that is stored.
type Step func(work func()) error

// A Move is the work that a change of forwards leaves to do.
type Move struct {
	values    *Values
	misplaced []string // filters for where the values that return lie
	affected  []string // filters for the values that may have another actual topic
	unsettled []*Value // the loaded values that do have one
}

// Load takes over the stored values. A crash may have cut their move short, so it returns what is
// left of that, or nil. reversal and revision are those of the last change in the history.
func (v *Values) Load(stored []Value, reversal *virtualtopic.Reversal, revision uint64) *Move {
	v.mu.Lock()
	defer v.mu.Unlock()
	m := &Move{values: v}
	for _, value := range stored {
		if value.DisplacedIn != 0 {
			v.displaced.Put(value.Topic, &value)
			continue
		}
		v.put(&value)
		if v.rules.Actual(value.Topic) != value.Topic {
			m.unsettled = append(m.unsettled, &value)
		}
	}
	m.misplaced, v.revision = v.beginReturn(reversal), revision
	if v.moving = len(m.unsettled)+len(m.misplaced) > 0; !v.moving {
		return nil
	}
	return m
}

// BeginMove follows a change of rules, which is numbered revision in the history. It returns nil
// if no value can be affected. The rules must have stood still since the change.
func (v *Values) BeginMove(affected []string, reversal *virtualtopic.Reversal, revision uint64) *Move {
	v.mu.Lock()
	defer v.mu.Unlock()
	misplaced := v.beginReturn(reversal)
	if len(affected) == 0 {
		return nil
	}
	v.moving, v.revision = true, revision
	return &Move{values: v, misplaced: misplaced, affected: affected}
}

func (v *Values) beginReturn(reversal *virtualtopic.Reversal) (misplaced []string) {
	if reversal == nil {
		return nil // a change that is made during a move must not end that
	}
	v.reversal = reversal
	misplaced, displaced := reversal.Scope(v.rules)
	for _, value := range matching(&v.displaced, displaced) {
		v.restoring.Put(value.Topic, value)
	}
	return misplaced
}

// Finish returns once every value is stored under its actual topic. No forward may change meanwhile.
func (m *Move) Finish(step Step) error {
	v := m.values
	if err := v.returnAll(m.misplaced, step); err != nil {
		return err
	}
	err := v.inSteps(append(m.unsettled, v.Scan(m.affected)...), step, func(value *Value) {
		v.move(value, v.rules.Actual(value.Topic), v.publishedAs(value))
	})
	v.mu.Lock()
	defer v.mu.Unlock()
	v.moving = err != nil
	return err
}

func (v *Values) returnAll(misplaced []string, step Step) error {
	if len(misplaced) == 0 {
		return nil
	}
	if err := v.inSteps(v.Scan(misplaced), step, v.returnValue); err != nil {
		return err
	}
	var restoring []*Value
	v.mu.Lock()
	v.restoring.All(func(value *Value) { restoring = append(restoring, value) })
	v.mu.Unlock()
	if err := v.inSteps(restoring, step, v.restore); err != nil {
		return err
	}
	// As a step, this also waits for the values that others have returned to be stored.
	return step(func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.reversal, v.restoring = nil, topic.Tree[*Value]{}
	})
}

// FinishReturn brings the topics under filters up to date with a forward that has been taken back.
// The rules must stand still, and the caller is not between the store's BeginAtomic and EndAtomic.
func (v *Values) FinishReturn(filters ...string) {
	v.mu.Lock()
	if v.reversal == nil {
		v.mu.Unlock()
		return
	}
	var places []string
	var restoring []*Value
	for _, filter := range filters {
		for _, names := range v.rules.AllNames(filter) {
			places = append(append(places, names), v.reversal.Misplaced(v.rules, names)...)
			v.restoring.Overlapping(names, func(value *Value) { restoring = append(restoring, value) })
		}
	}
	returning := matching(&v.byTopic, places)
	v.mu.Unlock()
	for batch := range slices.Chunk(returning, batchSize) {
		v.inOneCommit(batch, v.returnValue)
	}
	for batch := range slices.Chunk(restoring, batchSize) {
		v.inOneCommit(batch, v.restore)
	}
}

// Each visits the values under filters, in batches that are each stored in one commit.
func (v *Values) Each(filters []string, step Step, visit func(*Value)) error {
	for batch := range slices.Chunk(v.Scan(filters), batchSize) {
		err := step(func() {
			v.store.BeginAtomic()
			defer v.store.EndAtomic()
			for _, value := range batch {
				if v.Get(value.Topic) == value {
					visit(value)
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *Values) inSteps(values []*Value, step Step, work func(*Value)) error {
	for batch := range slices.Chunk(values, batchSize) {
		if err := step(func() { v.inOneCommit(batch, work) }); err != nil {
			return err
		}
	}
	return nil
}

// inOneCommit calls work with mu held, which all the functions below need.
func (v *Values) inOneCommit(batch []*Value, work func(*Value)) {
	v.store.BeginAtomic()
	defer v.store.EndAtomic()
	v.mu.Lock()
	defer v.unlock()
	for _, value := range batch {
		work(value)
	}
}

// finishMoveTo moves the values of one topic before a new one replaces them. One that arrived
// afterwards would count as displaced, and an undo would bring it back.
func (v *Values) finishMoveTo(t virtualtopic.Topic) {
	for _, name := range t.Names[1:] {
		if value, ok := v.byTopic.Get(name); ok {
			v.move(value, t.Actual(), v.publishedAs(value))
		}
	}
}

// returnValue leaves alone a value that none of the reversed forwards has moved.
func (v *Values) returnValue(value *Value) {
	if to, ok := v.reversal.Destination(v.rules, value.PublishedAs, value.Topic); ok {
		v.move(value, to, value.PublishedAs)
	}
}

// move takes one value to another topic, where the newer wins. An undo will return it to the name publishedAs.
func (v *Values) move(value *Value, to, publishedAs string) {
	if current, _ := v.byTopic.Get(value.Topic); current == value && to != value.Topic {
		moved := *value
		moved.PublishedAs = publishedAs
		v.delete(value.Topic)
		v.place(moved, to)
	}
}

// publishedAs is the name that a value was published under, or its topic if that name no longer leads there.
func (v *Values) publishedAs(value *Value) string {
	if value.PublishedAs == value.Topic || v.rules.Actual(value.PublishedAs) == v.rules.Actual(value.Topic) {
		return value.PublishedAs
	}
	return value.Topic
}
