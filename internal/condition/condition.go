// Package condition compiles and tests the `when` of a rule or subscription.
package condition

import (
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

type variables struct {
	Payload     any               `expr:"payload"`
	Text        string            `expr:"text"`
	Topic       string            `expr:"topic"`
	Client      string            `expr:"client"`
	User        string            `expr:"user"`
	QoS         int               `expr:"qos"`
	Retain      bool              `expr:"retain"`
	ContentType string            `expr:"content_type"`
	Props       map[string]string `expr:"props"`
	Now         time.Time         `expr:"now"`
}

// A Condition is immutable, and safe for concurrent use.
type Condition struct {
	text    string
	program *vm.Program
}

// Compile checks a condition.
func Compile(text string) (*Condition, error) {
	program, err := expr.Compile(text, expr.Env(variables{}), expr.AsBool())
	if err != nil {
		line, _, _ := strings.Cut(err.Error(), "\n")
		return nil, errors.New(line)
	}
	return &Condition{text: text, program: program}, nil
}

// String returns the text that was compiled.
func (c *Condition) String() string { return c.text }

// A Subject is the message that conditions are tested on.
type Subject struct {
	message      *message.Message
	client, user string
}

// Begin turns to a new message.
func (s *Subject) Begin(m *message.Message, client, user string) {
	s.message, s.client, s.user = m, client, user
}

// Test reports whether c holds. An error means that it could not be evaluated.
func (s *Subject) Test(c *Condition, topic string) (holds bool, err error) {
	m := s.message
	if m.Retain && len(m.Payload) == 0 {
		return true, nil
	}
	p := wire.ReadPassThrough(m.Properties)
	v := variables{
		Text: string(m.Payload), Topic: topic, Client: s.client, User: s.user, QoS: int(m.QoS), Retain: m.Retain,
		ContentType: p.ContentType, Props: map[string]string{}, Now: time.Now(),
	}
	for _, pair := range p.User {
		v.Props[pair.Key] = pair.Value
	}
	_ = json.Unmarshal(m.Payload, &v.Payload) // a payload that is not JSON stays nil
	result, err := expr.Run(c.program, v)
	holds, _ = result.(bool)
	return holds, err
}
