package delivery

import (
	"errors"
	"fmt"
	"time"

	"github.com/vtmq/vtmq/internal/mapping"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Programs can feed each other, so these bound all that the rules together make of one message.
const (
	maxShapes     = 100_000
	maxShapeBytes = 64 << 20
	maxMapTime    = 5 * time.Second
)

var (
	errTooMuch = fmt.Errorf("the rules together have made more than %d messages or %d MiB of this one", maxShapes, maxShapeBytes>>20)
	errTooLong = fmt.Errorf("the rules together have worked on this message for more than %s", maxMapTime)
	errNoUnmap = errors.New("it has no unmap")
)

// A Shape is a message as it was published, or as some rules have made it. It remembers what each
// step has made of it, so no payload is parsed twice, nor mapped twice by one rule. It lasts until the next SetSubject.
type Shape struct {
	*message.Message

	own     message.Message // what Message points to, unless it is the published one
	input   mapping.Input
	body    *storage.Body
	encoded *Shape // what a decoder has made it from, or nil
	self    [1]*Shape
	// Most shapes go through one step, which needs no map.
	firstStep stepKey
	first     Results
	others    map[stepKey]Results
}

// A stepKey is the same for the steps that do the same, whichever plan they are from.
type stepKey struct {
	rule   *virtualtopic.Rule
	action virtualtopic.Action
	topic  string
	tests  *virtualtopic.Mapping
}

// Results are what a Mapping has made of a message, in order, and where it has made nothing.
type Results struct {
	Shapes []*Shape
	Misses []*Miss
}

// IsClear reports whether the message deletes a retained value. It has no payload to map, so it passes every step.
func (s *Shape) IsClear() bool { return s.Retain && len(s.Payload) == 0 }

// Value is the payload as programs see it.
func (s *Shape) Value() (mapping.Value, error) { return s.input.Value() }

func (s *Shape) unchanged() Results {
	s.self[0] = s
	return Results{Shapes: s.self[:]}
}

// shapes is what has been made of the current message.
type shapes struct {
	published Shape
	firstMade Shape // most messages get only one more
	current   *Shape
	count     int
	bytes     int
	runs      int
	started   time.Time
	failed    bool
}

// Shape is the one that the message has now.
func (m *Message) Shape() *Shape {
	if m.shapes == nil {
		if m.spare == nil {
			m.spare = new(shapes)
		} else {
			*m.spare = shapes{}
		}
		m.shapes = m.spare
		m.shapes.current = &m.shapes.published
		m.beginShape(m.shapes.current, m.Subject.Message())
	}
	return m.shapes.current
}

func (m *Message) beginShape(s *Shape, of *message.Message) {
	who := m.publisher()
	s.Message = of
	s.input.Begin(of, who.ID, who.User)
}

// ForgetShapes lets go of all that has been made of the message.
func (m *Message) ForgetShapes() { m.shapes, m.spare = nil, nil }

// HasFailed reports whether some rule has failed on the message.
func (m *Message) HasFailed() bool { return m.shapes != nil && m.shapes.failed }

// With has the message be another shape of itself while do runs. Unless names is nil, they are as for Begin.
func (m *Message) With(s *Shape, names []string, do func()) {
	before := m.Shape()
	if s == before && names == nil {
		do()
		return
	}
	m.turnTo(s)
	s.body = m.Publication.With(s.Message, s.body, names, do)
	m.turnTo(before)
}

func (m *Message) turnTo(s *Shape) {
	m.shapes.current = s
	who := m.publisher()
	m.Subject.Begin(s.Message, who.ID, who.User)
}

// Mapped returns what a mapping makes of the message's current shape. It counts and records nothing.
func (m *Message) Mapped(steps *virtualtopic.Mapping) (all Results) {
	if steps == nil {
		return m.Shape().unchanged()
	}
	before := m.Mapped(steps.Before)
	if len(before.Shapes) == 1 && len(before.Misses) == 0 {
		return m.Step(before.Shapes[0], steps)
	}
	all.Misses = append(all.Misses, before.Misses...)
	for _, s := range before.Shapes {
		got := m.Step(s, steps)
		all.Shapes, all.Misses = append(all.Shapes, got.Shapes...), append(all.Misses, got.Misses...)
	}
	return all
}

// Step returns what the last step of a mapping makes of a shape.
func (m *Message) Step(s *Shape, step *virtualtopic.Mapping) Results {
	if step == nil || s.IsClear() {
		return s.unchanged()
	}
	key := stepKey{rule: step.Rule, action: step.Action, topic: step.Topic}
	if step.Action == virtualtopic.WhenStep {
		key.tests = step
	}
	if key == s.firstStep {
		return s.first
	} else if got, known := s.others[key]; known {
		return got
	}
	got, err := m.run(s, step)
	if len(got.Shapes) == 0 {
		got.Misses = []*Miss{m.NewMiss(s, step.Rule, string(step.Action), step.Topic, err)}
	}
	switch {
	case s.firstStep.rule == nil:
		s.firstStep, s.first = key, got
	case s.others == nil:
		s.others = map[stepKey]Results{key: got}
	default:
		s.others[key] = got
	}
	return got
}

func (m *Message) run(s *Shape, step *virtualtopic.Mapping) (got Results, err error) {
	if step.Action == virtualtopic.WhenStep {
		m.With(s, nil, func() {
			if virtualtopic.AllHold(m, step.Tests) {
				got = s.unchanged()
			}
		})
		return got, nil
	}
	if err := m.shapes.checkTime(); err != nil {
		return got, err
	}
	var values []mapping.Value
	var details mapping.Value
	switch {
	case step.Action == virtualtopic.DecodeStep:
		values = make([]mapping.Value, 1)
		values[0], details, err = m.Shared.Decode(step.Names, s.Payload)
	case step.Program == nil:
		err = errNoUnmap
	default:
		values, err = step.Program.Run(&s.input, step.Topic, step.Levels)
	}
	for i := 0; i < len(values) && err == nil; i++ {
		var made *Shape
		if made, err = m.NewShape(s, values[i]); len(values) == 1 && err == nil {
			got = made.unchanged()
		} else {
			got.Shapes = append(got.Shapes, made)
		}
	}
	if err != nil {
		return Results{}, err
	}
	if step.Action == virtualtopic.DecodeStep {
		got.Shapes[0].encoded, got.Shapes[0].input.Sparkplug = s, details
	}
	return got, nil
}

// checkTime looks at the clock only once there have been more runs than most messages need.
func (all *shapes) checkTime() error {
	const unclocked = 2
	switch all.runs++; {
	case all.runs <= unclocked:
	case all.started.IsZero():
		all.started = time.Now()
	case time.Since(all.started) > maxMapTime:
		return errTooLong
	}
	return nil
}

// NewShape is from with another payload.
func (m *Message) NewShape(from *Shape, payload mapping.Value) (*Shape, error) {
	all := m.shapes
	if all.count++; all.count > maxShapes || all.bytes > maxShapeBytes {
		return nil, errTooMuch
	}
	s := &all.firstMade
	if all.count > 1 {
		s = new(Shape)
	}
	s.own = payload.Message(from.Message)
	m.beginShape(s, &s.own)
	s.input.SetValue(payload)
	all.bytes += s.Size()
	return s, nil
}
