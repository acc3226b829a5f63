package condition

import (
	"errors"
	"time"
	"unsafe"

	"github.com/vtmq/vtmq/internal/jsonindex"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
)

// A Subject is the message that conditions are tested on. The zero value is ready for Begin.
// One goroutine owns it, and reuses it for each message.
type Subject struct {
	message      *message.Message
	client, user string
	state        *evaluation // nil until the first Test
	current      bool        // state is about this message
}

// Begin turns to a message, which must not change until its last Test.
func (s *Subject) Begin(m *message.Message, client, user string) {
	s.message, s.client, s.user, s.current = m, client, user, false
}

// Message is the one that was given to Begin.
func (s *Subject) Message() *message.Message { return s.message }

// Publisher is the client and user that were given to Begin.
func (s *Subject) Publisher() (client, user string) { return s.client, s.user }

// Payload is that of the message.
func (s *Subject) Payload() []byte { return s.message.Payload }

// Test reports whether c holds for the message under the name topic. An error means that c
// could not be evaluated, and holds is then false. The error stays valid after the next Begin.
func (s *Subject) Test(c *Condition, topic string) (holds bool, err error) {
	if s.message.Retain && len(s.message.Payload) == 0 {
		return true, nil // whoever holds a retained value must be able to learn that it is gone
	}
	if !s.current {
		if s.state == nil {
			s.state = new(evaluation)
		}
		s.state.begin(s.message, s.client, s.user)
		s.current = true
	}
	e := s.state
	if c != e.condition || c.readsTopic && topic != e.topic {
		e.condition, e.topic, e.workLeft = c, topic, maxWork
		e.holds, e.err = c.root(e)
	}
	return e.holds, e.err
}

// An evaluation is what has been worked out about one message.
type evaluation struct {
	message      *message.Message
	client, user string

	// Each of these is filled when a condition first reads it.
	document                           jsonindex.Document
	documentErr                        error
	properties                         wire.PassThrough
	now                                int64
	hasDocument, hasProperties, hasNow bool

	// The test in progress, or else the last one with its answer.
	condition *Condition
	topic     string
	workLeft  int64
	holds     bool
	err       error
}

func (e *evaluation) begin(m *message.Message, client, user string) {
	e.message, e.client, e.user, e.condition = m, client, user, nil
	if e.hasProperties {
		e.properties = wire.PassThrough{}
	}
	e.document.Release()
	e.hasDocument, e.hasProperties, e.hasNow = false, false, false
}

// spend takes work from the test's allowance, before that work is done.
func (e *evaluation) spend(work int) error { return e.spendEach(work, 1) }

func (e *evaluation) spendEach(count, work int) error {
	if e.workLeft -= int64(count) * int64(work); e.workLeft < 0 {
		return errTooCostly
	}
	return nil
}

// text does not copy the payload. That is safe because no value outlives its Test.
func (e *evaluation) text() (value, error) {
	payload := e.message.Payload
	if len(payload) > maxPayload {
		return value{}, errPayloadTooLarge
	}
	return stringValue(unsafe.String(unsafe.SliceData(payload), len(payload))), nil
}

func (e *evaluation) payload() (value, error) {
	if !e.hasDocument {
		text, err := e.text()
		if err == nil {
			err = e.parse(text.s)
		}
		e.documentErr, e.hasDocument = err, true
	}
	if e.documentErr != nil {
		return value{}, e.documentErr
	}
	return e.valueAt(0)
}

func (e *evaluation) parse(text string) error {
	switch err := e.document.Parse(text, maxDepth); {
	case err == nil:
		return nil
	case errors.Is(err, jsonindex.ErrTooDeep):
		return errTooDeep
	}
	return errNotJSON
}

func (e *evaluation) readProperties() error {
	if len(e.message.Properties) > maxProperties {
		return errPropertiesTooLarge
	}
	if !e.hasProperties {
		e.properties, e.hasProperties = wire.ReadPassThrough(e.message.Properties), true
	}
	return nil
}

func (e *evaluation) contentType() (value, error) {
	err := e.readProperties()
	return stringValue(e.properties.ContentType), err
}

func (e *evaluation) props() (value, error) { return value{kind: propsKind}, e.readProperties() }

func (e *evaluation) time() (value, error) {
	if !e.hasNow {
		e.now, e.hasNow = time.Now().UnixMicro(), true
	}
	return value{kind: timeKind, n: e.now}, nil
}

var variables = map[string]term{
	"payload":      {kinds: jsonKinds, eval: (*evaluation).payload},
	"text":         {kinds: stringKind, eval: (*evaluation).text},
	"topic":        {kinds: stringKind, eval: func(e *evaluation) (value, error) { return stringValue(e.topic), nil }},
	"client":       {kinds: stringKind, eval: func(e *evaluation) (value, error) { return stringValue(topic.Local(e.client)), nil }},
	"user":         {kinds: stringKind, eval: func(e *evaluation) (value, error) { return stringValue(message.NamedUser(e.user)), nil }},
	"qos":          {kinds: intKind, eval: func(e *evaluation) (value, error) { return intValue(e.message.QoS), nil }},
	"retain":       {kinds: boolKind, eval: func(e *evaluation) (value, error) { return boolValue(e.message.Retain), nil }},
	"content_type": {kinds: stringKind, eval: (*evaluation).contentType},
	"props":        {kinds: propsKind, eval: (*evaluation).props},
	"now":          {kinds: timeKind, eval: (*evaluation).time},
}
