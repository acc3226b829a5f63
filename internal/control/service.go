package control

import (
	"cmp"
	"io"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Service runs commands on a broker.
type Service struct {
	broker  *broker.Broker
	backups backups
}

// NewService makes a Service. backup writes a backup of the broker's store.
func NewService(b *broker.Broker, backup func(io.Writer) error) *Service {
	return &Service{broker: b, backups: backups{write: backup, open: map[string]*openBackup{}}}
}

// A call is one run of a command.
type call struct {
	Request
	command *Command
	caller  broker.Caller
}

// Control implements broker.Controller.
func (s *Service) Control(caller broker.Caller, name string, payload []byte, refused error) ([]byte, error) {
	members, ref, parseErr := readObject(name, payload)
	command, lookupErr := Lookup(name)
	var reply Reply
	err := cmp.Or(refused, lookupErr, parseErr)
	if err == nil {
		reply, err = s.run(call{command: command, caller: caller}, members)
	}
	if err != nil {
		reply = Reply{Error: err.Error()}
	}
	reply.OK, reply.Ref = err == nil, ref
	return Encode(reply), err
}

func (s *Service) run(c call, members []member) (_ Reply, err error) {
	if !c.caller.Operator && !c.command.ForAll {
		return Reply{}, message.Refuse(message.NotAuthorized, "only an operator may run %s", c.command.Name)
	}
	if c.Request, err = c.command.parse(members); err != nil {
		return Reply{}, err
	}
	return c.command.run(s, c)
}

func (s *Service) makeRule(c call) (Reply, error) {
	spec, err := c.spec()
	if err != nil {
		return Reply{}, err
	}
	change, err := s.broker.MakeRule(spec)
	if err != nil {
		return Reply{}, err
	}
	rule := change.Made[0]
	reply := Reply{ID: rule.ID(), Rule: new(s.viewOf(rule))}
	if len(change.Removed) > 0 {
		reply.Replaced = change.Removed[0].ID()
	}
	switch {
	case rule.Owner == virtualtopic.ByClient && c.caller.Assigned:
		reply.Note = broker.AssignedIDNote
	case !change.IsNew(rule):
		reply.Note = "this rule was already in force"
	}
	return reply, nil
}

// spec settles whose rule a call makes.
func (c call) spec() (virtualtopic.Spec, error) {
	spec, me := c.command.Spec(&c.Request, virtualtopic.ByOperator), c.caller.Client
	namesNobody := c.Client == "" && c.User == ""
	switch {
	case !c.command.ForAll, me.ID == "", c.caller.Operator && !namesNobody:
		return spec, nil
	case namesNobody, c.Client == me.ID && (c.User == "" || c.User == me.User):
		spec.Owner, spec.Client, spec.User = virtualtopic.ByClient, me.ID, me.User
		return spec, nil
	}
	return spec, message.Refuse(message.NotAuthorized, "only an operator may make a rule for other clients; a client makes its own over $ctrl/, with no client or user")
}

func (s *Service) listRules(c call) (Reply, error) {
	rules := s.broker.Rules(c.caller)
	reply := Reply{Rules: make([]RuleView, len(rules))}
	for i, rule := range rules {
		reply.Rules[i] = s.viewOf(rule)
	}
	return reply, nil
}

func (s *Service) removeRule(c call) (Reply, error) {
	change, err := s.broker.RemoveRule(c.caller, c.ID, valueOf(c.Discard))
	if err != nil {
		return Reply{}, err
	}
	rule := change.Removed[0]
	reply := Reply{ID: rule.ID(), Rule: new(s.viewOf(rule)), Note: "removed " + rule.String()}
	for _, child := range change.Removed[1:] {
		reply.Note += ", and its child " + child.String()
	}
	if s.broker.Rule(rule.ID()) != nil {
		reply.Note += "; it stays listed until its last messages have gone out"
	}
	return reply, nil
}

func (s *Service) kick(c call) (Reply, error) {
	return Reply{Note: "the session of " + c.Client + " has ended"}, s.broker.Kick(c.Client)
}
