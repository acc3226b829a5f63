package control

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/broker/admin"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

func (c call) order() admin.Request {
	o := admin.Request{Caller: c.caller, Command: c.command.Name, DryRun: valueOf(c.DryRun), Discard: int64(valueOf(c.Discard))}
	if c.Revision != nil {
		o.Revision = new(uint64(*c.Revision))
	}
	return o
}

// replyTo starts the reply to any change.
func (s *Service) replyTo(outcome admin.Result) Reply {
	reply := Reply{Change: outcome.Number, Revision: &outcome.Revision, CutOff: outcome.CutOff[:min(len(outcome.CutOff), defaultPage)]}
	if outcome.Preview != nil {
		reply.DryRun, reply.Note = true, "a dry run: nothing was changed"
		p := &Preview{Summary: outcome.Summary, Preview: outcome.Preview}
		p.Added, p.AddedCount = s.viewsOf(outcome.Added)
		p.Removed, p.RemovedCount = s.viewsOf(outcome.Removed)
		reply.Preview = p
	}
	return reply
}

// viewsOf leaves out a rule that only drains, and cuts a long list off.
func (s *Service) viewsOf(rules []*virtualtopic.Rule) (views []RuleView, count int) {
	rules = slices.DeleteFunc(slices.Clone(rules), func(r *virtualtopic.Rule) bool { return r.Draining })
	return s.firstViews(rules[:min(len(rules), shortPage)]), len(rules)
}

func (s *Service) makeRule(c call) (Reply, error) {
	spec, err := c.spec()
	if err != nil {
		return Reply{}, err
	}
	return s.make(c, spec)
}

func (s *Service) make(c call, spec virtualtopic.Spec) (Reply, error) {
	order := c.order()
	order.Amend, order.Replaces = true, c.Replaces
	outcome, err := s.broker.Admin.ChangeRules(order, nil, []virtualtopic.Spec{s.restoreSecrets(spec, c.Replaces)})
	reply := s.replyTo(outcome)
	if err != nil {
		return reply, err
	}
	rule := outcome.Made[0]
	if !outcome.IsNew(rule) {
		reply.Note = "this rule was already in force"
	}
	if reply.DryRun {
		return reply, nil
	}
	reply.ID, reply.Rule = rule.ID(), new(s.viewOf(rule))
	if len(outcome.Removed) > 0 && outcome.Removed[0].Number == rule.Number && rule.Kind == virtualtopic.Forward {
		reply.Note = "only the pins have changed"
		if outcome.Removed[0].Programs != rule.Programs {
			reply.Note = "the names are as they were, and the programs have changed"
		}
	} else if len(outcome.Removed) > 0 {
		reply.Replaced = outcome.Removed[0].ID()
		if o, err := s.broker.Admin.Outlet(rule.ID()); err == nil && o.Counts().SetAside > 0 {
			reply.Note = fmt.Sprintf("%s now has the messages that %s had set aside; 'vtmq resend %[1]s' tries them again", rule.ID(), reply.Replaced)
		}
	}
	if rule.Owner == virtualtopic.ByClient && c.caller.Assigned {
		reply.Note = admin.AssignedIDNote
	}
	reply.Note = strings.TrimPrefix(reply.Note+oneWayNote(outcome.Made), "; ")
	return reply, nil
}

// spec returns the rule that a call asks for, and decides whether the operator or the client owns it.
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

func (s *Service) removeRule(c call) (Reply, error) {
	outcome, err := s.broker.Admin.ChangeRules(c.order(), []string{c.ID}, nil)
	reply := s.replyTo(outcome)
	if err != nil || reply.DryRun {
		return reply, err
	}
	rule := outcome.Removed[0]
	reply.ID, reply.Rule, reply.Note = rule.ID(), new(s.viewOf(rule)), "removed "+rule.String()
	for _, child := range outcome.Removed[1:] {
		reply.Note += ", and its child " + child.String()
	}
	stays := "it stays listed until its last messages have gone out"
	if rule.Kind == virtualtopic.Record {
		stays = "what it has recorded can be replayed until it has aged out, and remove with --discard deletes that now"
	}
	if s.broker.Inspect.Rule(rule.ID()) != nil {
		reply.Note += "; " + cmp.Or(outcome.BacklogNote, stays)
	}
	reply.Note += cutOffNote(outcome.CutOff)
	return reply, nil
}

// cutOffNote names the clients that still use the old name of a forward which a change removes.
func cutOffNote(clientIDs []string) string {
	const named = 20
	if len(clientIDs) == 0 {
		return ""
	}
	names := strings.Join(clientIDs[:min(len(clientIDs), named)], ", ")
	if more := len(clientIDs) - named; more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return "; this cuts off the clients that still use the old name: " + names + "; undo brings it back"
}

func (s *Service) apply(c call) (Reply, error) {
	var remove []string
	specs := make([]virtualtopic.Spec, 0, len(c.Rules))
	var users []admin.UserEdit
	var places, userPlaces []int
	for i, item := range c.Rules {
		if item.Command.Name == UserCommand {
			users, userPlaces = append(users, item.userEdit()), append(userPlaces, i+1)
		} else if item.Command.Makes == "" {
			remove = append(remove, item.ID)
		} else {
			specs, places = append(specs, s.restoreSecrets(item.Command.Spec(&item.Request, virtualtopic.ByOperator), "")), append(places, i+1)
		}
	}
	outcome, err := s.changeWithUsers(c, users, remove, specs)
	reply := s.replyTo(outcome)
	if refused, ok := errors.AsType[*virtualtopic.SpecError](err); ok {
		return reply, fmt.Errorf("item %d (%s): %w", places[refused.Index], specs[refused.Index], err)
	} else if refused, ok := errors.AsType[*admin.UserError](err); ok {
		return reply, fmt.Errorf("item %d (user %s): %w", userPlaces[refused.Index], message.Clip(users[refused.Index].Name), err)
	} else if err != nil || reply.DryRun {
		return reply, err
	}
	for _, rule := range outcome.Made {
		reply.IDs = append(reply.IDs, rule.ID())
	}
	if reply.Note = noteOf(outcome) + cutOffNote(outcome.CutOff); outcome.Number == 0 {
		reply.Note = "all of this was already in force"
	}
	return reply, nil
}

// replyWithNote is the reply to a change that makes no rule.
func (s *Service) replyWithNote(outcome admin.Result, err error) (Reply, error) {
	reply := s.replyTo(outcome)
	if !reply.DryRun {
		reply.Note = noteOf(outcome)
	}
	return reply, err
}

func noteOf(outcome admin.Result) string {
	if outcome.BacklogNote == "" {
		return outcome.Summary + oneWayNote(outcome.Made)
	}
	return outcome.Summary + "; " + outcome.BacklogNote + oneWayNote(outcome.Made)
}

// oneWayNote tells of the first few rules that have map and lack unmap.
func oneWayNote(rules []*virtualtopic.Rule) string {
	const named = 5
	notes := []string{""}
	for _, rule := range rules {
		if note := rule.OneWayNote(); note != "" {
			notes = append(notes, note)
		}
	}
	if more := len(notes) - 1 - named; more > 0 {
		notes = append(notes[:1+named], fmt.Sprintf("%d more rules have no unmap", more))
	}
	return strings.Join(notes, "; ")
}

func (s *Service) undo(c call) (Reply, error) {
	if c.Change != nil && *c.Change == 0 {
		return Reply{}, errors.New("changes are numbered from 1")
	}
	return s.replyWithNote(s.broker.Admin.Undo(c.order(), uint64(valueOf(c.Change))))
}

func (s *Service) kick(c call) (Reply, error) {
	target := admin.KickTarget{Client: c.Client, Exact: valueOf(c.Exact)}
	if c.OfflineFor != "" {
		offlineFor, err := message.ParseDuration(c.OfflineFor)
		if err != nil {
			return Reply{}, fmt.Errorf("offline_for: %w", err)
		}
		target.Client, target.OfflineFor = cmp.Or(c.Client, "*"), &offlineFor
	} else if c.Client == "" {
		return Reply{}, errors.New(`kick needs the field "client" (an ID or a pattern), or offline_for`)
	}
	outcome, note, err := s.broker.Admin.Kick(c.order(), target)
	outcome.Summary = cmp.Or(note, outcome.Summary)
	return s.replyWithNote(outcome, err)
}

func (s *Service) resend(c call) (Reply, error) {
	return s.replyWithNote(s.broker.Admin.Resend(c.order(), c.ID))
}
