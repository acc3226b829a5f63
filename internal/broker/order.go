package broker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/history"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An Order is a command that changes something, with who gave it and how.
type Order struct {
	Caller
	Command string
	// DryRun asks for a Preview in place of the change.
	DryRun bool
	// Revision, if not nil, is the one that the change was based on.
	Revision *uint64
	// Discard is the most messages that the change may delete.
	Discard int64

	undo *history.Undo // what it takes back
}

// An Outcome is what came of an Order.
type Outcome struct {
	virtualtopic.Change
	// Number is that of the change in the history, or 0 if it is not there.
	Number, Revision uint64
	// Summary words the change.
	Summary string
	// BacklogNote says why a backlog that was to be discarded is kept.
	BacklogNote string
	// CutOff has, in order, the clients that still used the old names of the forwards which the change removed.
	CutOff []string
	// Preview is set for a dry run.
	Preview *Preview
}

// viaConfig is how the config file's changes come.
const viaConfig = "config"

// History is the record of operators' changes.
func (b *Broker) History() *history.Log { return b.history }

// Revision is the number of the latest change that is in force. The history has a change a
// little sooner, so a list of rules is never older than a Revision that was read before it.
func (b *Broker) Revision() uint64 { return b.revision.Load() }

// checkRevision is final only under editMu.
func (b *Broker) checkRevision(o *Order) error {
	if o.Revision == nil {
		return nil
	} else if !o.Operator {
		return message.Refuse(message.NotAuthorized, "only an operator may give a revision") // a refusal names others' changes
	}
	return b.history.CheckRevision(*o.Revision)
}

// entry starts the history's record of an order.
func (o *Order) entry(summary string) *storage.Change {
	who := cmp.Or(o.User, o.ID)
	if o.User == "" && (o.Assigned || o.ID == "") {
		who = "anonymous"
	}
	c := &storage.Change{Who: who, Via: o.Via, Command: o.Command, Summary: clip(summary)}
	if o.undo != nil {
		c.Undoes, c.Summary = o.undo.Number, clip(fmt.Sprintf("undo change %d: %s", o.undo.Number, o.undo.Summary))
	}
	return c
}

// entryFor is the record of a change of rules, or nil if that is not an operator's business.
func (o *Order) entryFor(change virtualtopic.Change) *storage.Change {
	forOthers := func(r *virtualtopic.Rule) bool { return !r.Owner.IsClient() || r.OwnerClient() != o.Client }
	if !o.Operator || o.undo == nil && !slices.ContainsFunc(change.Removed, forOthers) && !slices.ContainsFunc(change.Added, forOthers) {
		return nil
	}
	removed, added := history.Specs(change.Removed), history.Specs(change.Added)
	c := o.entry(history.Summary(removed, added))
	switch c.Removed, c.Added = removed, added; {
	case o.Via == viaConfig:
		c.Irreversible = "it comes from the config file; change it there"
	case len(removed)+len(added) == 0:
		c.Summary, c.Irreversible = "discard the backlog of "+clip(change.Removed[0].String()), messagesAreGone
	}
	return c
}

const messagesAreGone = "the messages are gone"

// perform carries out an order that changes no rule. prepare checks it, and says what it
// would do; act does that, and may complete the record.
func (b *Broker) perform(o Order, prepare func() (*storage.Change, *Preview, error), act func(*storage.Change) error) (Outcome, error) {
	b.editMu.Lock()
	defer b.editMu.Unlock()
	if err := cmp.Or(b.awaitMove(), b.checkNotIsolated(), b.checkRevision(&o)); err != nil {
		return Outcome{}, err
	}
	entry, preview, err := prepare()
	if err != nil {
		return Outcome{}, err
	}
	outcome := Outcome{Revision: b.history.Revision(), Summary: entry.Summary}
	if o.DryRun {
		outcome.Preview = preview
		return outcome, nil
	}
	if err := act(entry); err != nil {
		return Outcome{}, err
	}
	b.store.BeginAtomic()
	ticket := b.history.Add(entry)
	o.exchange.take()
	b.store.EndAtomic()
	err = b.store.Wait(ticket)
	b.revision.Store(entry.Number)
	return Outcome{Number: entry.Number, Revision: entry.Number, Summary: entry.Summary}, err
}

// Undo takes back a change, or with 0 the latest that still stands.
func (b *Broker) Undo(o Order, number uint64) (Outcome, error) {
	found, err := b.history.Undo(number)
	if err = cmp.Or(b.checkRevision(&o), err); err != nil {
		return Outcome{}, err
	}
	// It is found again under editMu, where nothing comes between.
	o.undo = &found
	findAgain := func() (err error) {
		found, err = b.history.Undo(found.Number)
		return err
	}
	if found.Described != nil {
		return b.undoDescription(o, findAgain)
	}
	return b.changeRules(o, func(table *virtualtopic.Table) (virtualtopic.Edit, error) {
		if err := findAgain(); err != nil {
			return virtualtopic.Edit{}, err
		}
		return found.Edit(table)
	})
}
