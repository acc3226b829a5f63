package admin

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/preview"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/history"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A teaching is a checked teach, or the undo of one: what goes from one actual topic to another.
type teaching struct {
	entry    *storage.Change
	from, to string
	binds    []*virtualtopic.Rule
	// heldBy is 0 to move all that is held for from. For an undo, it is the change that brought the messages there.
	heldBy uint64
}

// Teach makes the samples of a topic under auto/ examples of an open topic, moves its held messages and
// learned binds there, and takes it out of the catalogue.
func (a *Admin) Teach(r Request, group, target string) (Result, error) {
	return a.teach(r, func() (t teaching, err error) {
		for _, name := range []string{group, target} {
			if err := topic.CheckName(name); err != nil {
				return t, fmt.Errorf("topic %q: %w", name, err)
			}
		}
		t = teaching{entry: r.entry("teach " + group + " to " + target), from: a.o.Rules.Actual(group), to: a.o.Rules.Actual(target)}
		if !a.o.Router.Reader(r.Client).May(t.from) { // its samples would become examples, which others can read
			return t, message.Refuse(message.NotAuthorized, "the ACL does not allow reading %s", group)
		}
		t.binds = slices.DeleteFunc(a.o.Rules.Rules(), func(rule *virtualtopic.Rule) bool {
			return rule.Owner != virtualtopic.Learned || a.o.Rules.Actual(rule.To[0]) != t.from
		})
		t.entry.Taught, t.entry.Described, err = a.o.Catalogue.For(t.from).PreviewTeach(t.from, a.o.Rules.Names(t.to))
		return t, err
	})
}

// undoTeach takes back what is still there: a client may have lost its bind since, and a subscriber may have had the messages.
func (a *Admin) undoTeach(r Request, findAgain func() error) (Result, error) {
	return a.teach(r, func() (teaching, error) {
		undone := r.undo
		if err := findAgain(); err != nil {
			return teaching{}, err
		}
		t := teaching{entry: r.entry(""), from: a.o.Rules.Actual(undone.Described.Topic), to: undone.Taught.Group.Topic, heldBy: undone.Number}
		if forward := a.o.Rules.ForwardFor(t.to); forward != nil {
			return t, fmt.Errorf("change %d cannot be undone while %s is in force", undone.Number, forward)
		}
		for _, spec := range undone.Added {
			if rule := a.o.Rules.RuleByNumber(spec.Number); rule != nil {
				t.binds = append(t.binds, rule)
			}
		}
		t.entry.Described, t.entry.Irreversible = a.o.Catalogue.For(a.o.Rules.Actual(t.from)).PreviewUnteach(undone.Taught, a.o.Rules.Names(t.from)), "teach it again instead"
		return t, nil
	})
}

// teach carries out a teaching in one commit. No message is routed meanwhile, so none overtakes those that are held.
func (a *Admin) teach(r Request, check func() (teaching, error)) (Result, error) {
	a.editMu.Lock()
	defer a.editMu.Unlock()
	if err := cmp.Or(a.awaitMove(), a.checkDiskSpace()); err != nil {
		return Result{}, err
	}
	t, err := check()
	if err != nil {
		return Result{}, err
	}
	change, err := a.prepare(r, func(table *virtualtopic.Table) (edit virtualtopic.Edit, _ error) {
		for _, bind := range t.binds {
			spec := bind.Spec
			spec.To = []string{cmp.Or(table.WritableName(bind.OwnerClient(), t.to), t.to)}
			edit.Make = append(edit.Make, spec)
		}
		return edit, nil
	})
	if err != nil {
		return Result{}, err
	}
	t.entry.Removed, t.entry.Added = history.Specs(change.Removed), history.Specs(change.Added)
	result := Result{Change: change, Revision: a.o.History.Revision(), Summary: t.entry.Summary}
	if r.DryRun {
		result.Preview = a.previewTeaching(r, t)
		return result, nil
	}

	var held int
	a.o.Broker.InOrder(func() {
		a.o.Store.BeginAtomic()
		if err = a.teachCatalogue(r, t); err == nil {
			a.o.Store.SaveRules(change)
			a.record(&r, t.entry)
			held = a.o.Held.Move(t.from, t.to, t.heldBy, t.entry.Number)
		}
		if a.o.Store.EndAtomic(); err == nil {
			a.o.Router.Apply(change, new(routing.WideFilters), nil, func(routing.Applied) {})
		}
	})
	if err != nil {
		return Result{}, err
	}
	a.o.Router.TopicChanged(t.from)
	a.o.Router.TopicChanged(t.to)
	a.logChange(change, nil)
	_, err = a.followUp(change)
	result.Number, result.Revision = t.entry.Number, t.entry.Number
	result.BacklogNote = fmt.Sprintf("examples: %d, held messages moved: %d, learned binds moved: %d", len(t.taught(r).Examples), held, len(change.Added))
	err = cmp.Or(err, a.o.Store.Wait(a.o.Store.Latest()))
	a.revision.Store(result.Revision)
	return result, err
}

// taught is the record of the teach that is being made or undone.
func (t teaching) taught(r Request) *storage.Taught {
	if r.undo != nil {
		return r.undo.Taught
	}
	return t.entry.Taught
}

func (a *Admin) teachCatalogue(r Request, t teaching) error {
	if r.undo != nil {
		if err := a.o.Catalogue.For(r.undo.Taught.Group.Topic).Restore(r.undo.Taught.Group, time.Now()); err != nil {
			return err
		}
	}
	_, _, err := a.o.Catalogue.SetDescription(a.o.Rules.Names(t.entry.Described.Topic), t.entry.Described.After, time.Now())
	if err == nil && r.undo == nil {
		a.o.Catalogue.For(t.from).Retire(t.from)
	}
	return err
}

func (a *Admin) previewTeaching(r Request, t teaching) *preview.Preview {
	p := preview.New()
	var clientIDs []string
	for _, bind := range t.binds {
		if clientIDs = append(clientIDs, bind.Client); !a.o.Router.Writer(bind.OwnerClient()).May(t.to) {
			p.Warn("the ACL does not let %s write to %s, so its topic will be chosen afresh", bind.Client, t.to)
		}
	}
	clientIDs = slices.Compact(slices.Sorted(slices.Values(clientIDs)))
	p.Clients, p.ClientCount = append(p.Clients, clientIDs[:min(len(clientIDs), preview.MaxListed)]...), len(clientIDs)
	if count := a.o.Held.Movable(t.from, t.heldBy); count > 0 {
		p.AddQueue("held for "+t.from, int64(count), "moves to "+t.to)
	}
	if r.undo == nil {
		p.Examples = t.entry.Taught.Examples
		if a.o.Router.PlanTopic(storage.Origin{Topic: t.from}).HasSubscriber() {
			p.Warn("%s has subscribers, and they get its messages from now on only if they subscribe to %s too", t.from, t.to)
		}
	}
	return p
}
