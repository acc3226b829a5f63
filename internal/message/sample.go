package message

import (
	"bytes"
)

// A Sample is a dropped message as it was published, so that it can be explained. It never changes.
type Sample struct {
	Client string `json:"client"`
	User   string `json:"user,omitempty"`
	Topic  string `json:"topic"`
	QoS    QoS    `json:"qos"`
	Retain bool   `json:"retain,omitempty"`
	PayloadView
	// Cut is set if only the start of the payload was kept, and Hidden in a reply to somebody who may not read it.
	Cut    bool `json:"cut,omitempty"`
	Hidden bool `json:"hidden,omitempty"`
	// Actual is the topic that Topic stood for, if that is known.
	Actual string `json:"-"`

	long []byte // the whole of a payload that the view does not hold
}

// A Sampler gives the message that is being delivered, or nil if it is not one to keep.
type Sampler interface {
	// Sample keeps no more than the start of a payload that is longer than longest.
	Sample(longest int) *Sample
}

// NewSample copies a message. It returns nil if a name is too long to remember.
func NewSample(client, user, topic, actual string, m *Message, longest int) *Sample {
	if max(len(client), len(user), len(topic), len(actual)) > maxDropText {
		return nil
	}
	s := &Sample{Client: client, User: user, Topic: topic, Actual: actual, QoS: m.QoS, Retain: m.Retain, PayloadView: ViewPayload(m.Payload)}
	if s.Cut = s.Size > max(longest, maxShown); !s.Cut && s.Size > maxShown {
		s.long = bytes.Clone(m.Payload)
	}
	return s
}

// WholePayload is the payload, unless the sample is Cut.
func (s *Sample) WholePayload() []byte {
	if s.long != nil {
		return s.long
	}
	return append([]byte(s.Payload), s.Base64...)
}

// LongBytes is what the sample holds besides its view. It is 0 for nil.
func (s *Sample) LongBytes() int {
	if s == nil {
		return 0
	}
	return len(s.long)
}
