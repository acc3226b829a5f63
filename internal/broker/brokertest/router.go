package brokertest

import (
	"testing"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/flows"
	"github.com/vtmq/vtmq/internal/broker/oldnames"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Router is one under test, with no broker around it.
type Router struct {
	*routing.Router
	Store     *storage.Store
	Shared    *delivery.Shared
	Rules     *virtualtopic.Table
	OldNames  *oldnames.Tracker
	Catalogue *catalogue.Set
	Monitor   *flows.Monitor

	t        testing.TB
	revision uint64
}

// NewRouter returns one with an empty store.
func NewRouter(t testing.TB) *Router {
	t.Helper()
	store, _ := OpenStore(t, t.TempDir())
	snapshot, err := store.Load()
	st.Must(t, err)
	r := &Router{
		Store: store, Rules: snapshot.Rules, OldNames: oldnames.Load(store, snapshot), Catalogue: catalogue.NewSet(store, Meaning, nil), t: t,
		Shared: &delivery.Shared{Shared: session.Shared{Store: store, Log: discard, OnRoom: func() {}}},
	}
	t.Cleanup(r.Shared.Loaders.Wait)
	r.Monitor = flows.New(r.Shared)
	r.Router = routing.New(routing.Options{
		Rules: r.Rules, Shared: r.Shared, Catalogue: r.Catalogue, OldNames: r.OldNames,
		Limits:   message.Limits{MaxTopicLength: 100, MaxTopicDepth: 10, MaxSubscriptions: 10},
		OnChange: func() {}, HasHeld: func([]string) bool { return false }, OnTraffic: r.Monitor.Add,
	})
	return r
}

// Edit puts an edit in force, without storing it.
func (r *Router) Edit(edit virtualtopic.Edit) (_ virtualtopic.Change, applied routing.Applied) {
	r.t.Helper()
	edit.Revision, r.revision = r.revision, r.revision+1
	change, err := r.Prepare(edit)
	st.Must(r.t, err)
	wide := r.WideFiltersOf(change, r.ReadAfter)
	r.SaveWideFilters(wide)
	r.Apply(change, wide, nil, func(done routing.Applied) { applied = done })
	return change, applied
}

// Make puts rules in force, and returns the first.
func (r *Router) Make(specs ...virtualtopic.Spec) *virtualtopic.Rule {
	r.t.Helper()
	change, _ := r.Edit(virtualtopic.Edit{Make: specs})
	return change.Made[0]
}

// Listen adds a connected, persistent session with one subscription.
func (r *Router) Listen(id string, sub message.Subscription) (*session.Session, *Link) {
	s, link := session.New(&r.Shared.Shared, r.Store.NewID(), id, true), new(Link)
	s.Attach(link, 10, func(*message.Envelope) bool { return true }, new(session.Flusher))
	r.AddSession(s, virtualtopic.Client{ID: id}, []message.Subscription{sub})
	return s, link
}

// Planner returns that of a client.
func (r *Router) Planner(id string) *routing.Planner {
	return new(r.NewPlanner(virtualtopic.Client{ID: id}))
}

// Send delivers a message by its plan, and returns that.
func (r *Router) Send(p *routing.Planner, name, payload string, qos message.QoS) *routing.Plan {
	r.t.Helper()
	m := &message.Message{Payload: []byte(payload), QoS: qos}
	p.Begin(m)
	pl, err := p.Plan([]byte(name))
	st.Must(r.t, err)
	p.Message.Begin(pl.Names, m)
	p.Count(pl, 1)
	p.NoteOldNames(pl)
	for a := range pl.Audiences() {
		a.Deliver(&p.Message)
	}
	p.Flush()
	return pl
}
