// Package admin makes the changes that commands and the config file ask for: to rules, descriptions
// and sessions. Changes come one at a time. Each is checked, then stored with its place in the history,
// and only then put in force, so a refused change leaves nothing behind and a reply means that it is on disk.
package admin

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/broker/directsvc"
	"github.com/vtmq/vtmq/internal/broker/held"
	"github.com/vtmq/vtmq/internal/broker/oldnames"
	"github.com/vtmq/vtmq/internal/broker/preview"
	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/broker/replay"
	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/broker/worker"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/history"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An Egress carries the messages of pushes and proxies.
type Egress interface {
	// Check refuses a rule that it could not carry.
	Check(virtualtopic.Spec) error
	// Probe connects to the destination of a push, and says what is wrong there. samples are results of its map.
	Probe(rule *virtualtopic.Rule, samples [][]byte) (problems []string)
	// SetRules reads exactly these outlets from now on. ready waits a moment for new proxies to be subscribed.
	SetRules([]outlet.OutboundRule) (ready func())
}

// A Broker is the path of messages, which must never see half of a change.
type Broker interface {
	// InOrder runs a step while nobody subscribes, reads retained values, or reads the rules for a retained or held message.
	InOrder(step func())
	// Apply puts a stored change in force.
	Apply(change virtualtopic.Change, wide *routing.WideFilters) routing.Applied
	// ApplyUsers does the same for users, and ends the connections that they no longer allow. The caller's first gets its reply.
	ApplyUsers(changes []storage.UserChange, callerID string)
	// Retry is an outlet.Retry for a rule.
	Retry(rule *virtualtopic.Rule, entry *storage.Entry, done func() storage.Ticket) error
	// Announce tells other brokers if this one's proxies now lead elsewhere.
	Announce()
}

// Options are what an Admin is made from.
type Options struct {
	Broker    Broker
	Store     storage.Backend
	Shared    *session.Shared
	Router    *routing.Router
	Registry  *registry.Registry
	Retained  *retained.Values
	Held      *held.Queues
	Replays   *replay.Replays
	Direct    *directsvc.Directory
	OldNames  *oldnames.Tracker
	Catalogue *catalogue.Set
	History   *history.Log
	Workers   *worker.Group
	// Rules is the Router's table. Only the Admin changes it, so it reads it with no other lock than its own.
	Rules  *virtualtopic.Table
	Limits message.Limits
}

// An Admin is safe for concurrent use.
type Admin struct {
	o        Options
	revision atomic.Uint64 // of the latest change that is in force

	// editMu is held from checking a change until it is in force. Publishers never take it.
	editMu      sync.Mutex
	egress      Egress                        // nil until Start
	savedCounts map[uint64]storage.RuleCounts // by lineage
	// loadedProxies are those that the store held, by lineage, until Start.
	loadedProxies map[uint64]*outlet.Outlet
	moveDone      chan struct{} // not nil while retained values or topics move
}

// New returns an Admin that has yet to Load.
func New(o Options) *Admin {
	a := &Admin{o: o, savedCounts: map[uint64]storage.RuleCounts{}, loadedProxies: map[uint64]*outlet.Outlet{}}
	a.revision.Store(o.History.Revision())
	return a
}

// Revision is the number of the latest change that is in force. The history has a change a
// little sooner, so a list of rules is never older than a Revision that was read before it.
func (a *Admin) Revision() uint64 { return a.revision.Load() }

// History is the record of operators' changes.
func (a *Admin) History() *history.Log { return a.o.History }

func (a *Admin) checkDiskSpace() error { return storage.CheckDiskSpace(a.o.Store) }

// A Caller is who runs a command. Its ID is empty if it is not an MQTT client.
type Caller struct {
	virtualtopic.Client
	Operator bool
	// Assigned is set if the broker chose the ID.
	Assigned bool
	// Source is the address that the command came from, if any.
	Source netip.Addr
	// Via says how the command came, for the history.
	Via string

	// Connection is set for an MQTT client.
	Connection *directsvc.Client `json:"-"`
	// OnCommit, if not nil, is called inside the commit that stores the caller's change.
	OnCommit func() `json:"-"`
}

// A Request is a command that changes something, with who gave it and how.
type Request struct {
	Caller
	Command string
	// DryRun asks for a Preview in place of the change.
	DryRun bool
	// Revision, if not nil, is the one that the change was based on.
	Revision *uint64
	// Discard is the most messages that the change may delete.
	Discard int64
	// Amend has a forward that is made again keep what its spec leaves out, as Table.Amended describes.
	Amend bool
	// Replaces is the ID of a push whose place and backlog the one rule of the request takes.
	Replaces string

	undo  *history.Undo // what it takes back
	users []UserEdit    // see WithUsers
}

// A Result is what came of a Request.
type Result struct {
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
	Preview *preview.Preview
}

const (
	// viaConfig is how the config file's changes come.
	viaConfig       = "config"
	messagesAreGone = "the messages are gone"
)

// checkRevision is final only under editMu.
func (a *Admin) checkRevision(r *Request) error {
	if r.Revision == nil {
		return nil
	} else if !r.Operator {
		return message.Refuse(message.NotAuthorized, "only an operator may give a revision") // a refusal names others' changes
	}
	return a.o.History.CheckRevision(*r.Revision)
}

// entry starts the history's record of a request.
func (r *Request) entry(summary string) *storage.Change {
	who := cmp.Or(message.NamedUser(r.User), r.ID)
	if message.NamedUser(r.User) == "" && (r.Assigned || r.ID == "") {
		who = "anonymous"
	}
	c := &storage.Change{Who: who, Via: r.Via, Command: r.Command, Summary: message.Clip(summary)}
	if r.undo != nil {
		c.Undoes, c.Summary = r.undo.Number, message.Clip(fmt.Sprintf("undo change %d: %s", r.undo.Number, r.undo.Summary))
	}
	return c
}

// entryFor is the record of a change of rules, or nil if that is not an operator's business.
func (r *Request) entryFor(change virtualtopic.Change) *storage.Change {
	forOthers := func(rule *virtualtopic.Rule) bool { return !rule.Owner.IsClient() || rule.OwnerClient() != r.Client }
	if !r.Operator || r.undo == nil && !touches(change, forOthers) {
		return nil
	}
	removed, added := history.Specs(change.Removed), history.Specs(change.Added)
	c := r.entry(history.Summary(removed, added))
	switch c.Removed, c.Added = removed, added; {
	case r.Via == viaConfig:
		c.Irreversible = "it comes from the config file; change it there"
	case len(removed)+len(added) == 0:
		c.Summary, c.Irreversible = "discard the backlog of "+message.Clip(change.Removed[0].String()), messagesAreGone
	}
	return c
}

// touches reports whether a change adds or removes a rule of some sort.
func touches(change virtualtopic.Change, sort func(*virtualtopic.Rule) bool) bool {
	return slices.ContainsFunc(change.Removed, sort) || slices.ContainsFunc(change.Added, sort)
}

func isOperators(rule *virtualtopic.Rule) bool { return !rule.Owner.IsClient() }

// record adds an entry to the history, unless it is nil. It is called inside the commit that stores the change.
func (a *Admin) record(r *Request, entry *storage.Change) (ticket storage.Ticket) {
	if entry != nil {
		ticket = a.o.History.Add(entry)
	}
	if r.OnCommit != nil {
		r.OnCommit()
	}
	return ticket
}

// perform carries out a request that changes no rule. check says what it would do; act does that, and may complete the record.
func (a *Admin) perform(r Request, check func() (*storage.Change, *preview.Preview, error), act func(*storage.Change) error) (Result, error) {
	a.editMu.Lock()
	defer a.editMu.Unlock()
	if err := cmp.Or(a.awaitMove(), a.checkRevision(&r)); err != nil {
		return Result{}, err
	}
	entry, touched, err := check()
	if err != nil {
		return Result{}, err
	}
	if r.DryRun {
		return Result{Revision: a.o.History.Revision(), Summary: entry.Summary, Preview: touched}, nil
	}
	if err := act(entry); err != nil {
		return Result{}, err
	}
	a.o.Store.BeginAtomic()
	ticket := a.record(&r, entry)
	a.o.Store.EndAtomic()
	err = a.o.Store.Wait(ticket)
	a.revision.Store(entry.Number)
	return Result{Number: entry.Number, Revision: entry.Number, Summary: entry.Summary}, err
}

// commitEntry stores a change that has no rules, in one commit with its record, and then puts it in force. editMu is held.
func (a *Admin) commitEntry(r *Request, entry *storage.Change, save, apply func()) (Result, error) {
	a.o.Store.BeginAtomic()
	save()
	ticket := a.record(r, entry)
	a.o.Store.EndAtomic()
	if err := a.o.Store.Wait(ticket); err != nil {
		return Result{}, err
	}
	apply()
	a.revision.Store(entry.Number)
	return Result{Number: entry.Number, Revision: entry.Number, Summary: entry.Summary}, nil
}

// Undo takes back a change, or with 0 the latest that still stands.
func (a *Admin) Undo(r Request, number uint64) (Result, error) {
	found, err := a.o.History.Undo(number)
	if err = cmp.Or(a.checkRevision(&r), err); err != nil {
		return Result{}, err
	}
	// It is found again under editMu, where nothing comes between.
	r.undo = &found
	findAgain := func() (err error) {
		found, err = a.o.History.Undo(found.Number)
		return err
	}
	if found.Ban != nil {
		return a.undoBan(r, findAgain)
	}
	if found.Described != nil {
		return a.undoDescription(r, findAgain)
	}
	return a.changeRules(r, func(table *virtualtopic.Table) (virtualtopic.Edit, error) {
		if err := findAgain(); err != nil {
			return virtualtopic.Edit{}, err
		}
		return found.Edit(table)
	})
}
