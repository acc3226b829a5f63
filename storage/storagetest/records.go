package storagetest

import (
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

var someTime = time.Date(2026, 3, 4, 5, 6, 7, 8, time.UTC)

func sessionsSurvive(t *testing.T, r *Fixture) {
	session := storage.Session{
		ID: r.NewID(), Client: virtualtopic.Client{ID: "pump", User: "ann"}, Expiry: 60, DisconnectedAt: someTime, Interrupted: true,
		Will: &message.Will{Topic: "gone", Payload: []byte{0, 0xFF}, Properties: []byte{1, 1}, QoS: 2, Retain: true, Delay: 3, Expiry: new(uint32(4))},
	}
	shared := message.Subscription{
		Filter: "a/#", Group: "g", ID: 7, QoS: 2, NoLocal: true, RetainAsPublished: true, RetainHandling: message.RetainedNever,
		Settings: message.Settings{Name: "n", When: "qos > 0", Priority: -1, MaxLoad: 2, Parent: "p"},
	}
	plain := message.Subscription{Filter: "a/#"}
	deleted := r.NewSession()
	r.SaveSession(session)
	r.SaveSubscription(session.ID, message.Subscription{Filter: "a/#", Group: "g"})
	r.SaveSubscription(session.ID, plain)
	r.SaveReceived(session.ID, 1)
	r.SaveReceived(session.ID, 65535)
	r.Commit()
	r.SaveSubscription(session.ID, shared)
	r.DeleteSubscription(session.ID, plain)
	r.DeleteReceived(session.ID, 1)
	r.DeleteSession(deleted.ID)

	r.Reopen()
	Equal(t, "number of sessions", len(r.Snapshot.Sessions), 1)
	Equal(t, "session", *r.Snapshot.Sessions[0], storage.StoredSession{
		Session: session, Subscriptions: []message.Subscription{shared}, Received: []uint16{65535}, Progress: storage.Progress{Next: 1},
	})
}

func rulesSurvive(t *testing.T, r *Fixture) {
	forward := func(from string, number uint64) *virtualtopic.Rule {
		spec := virtualtopic.Spec{Kind: virtualtopic.Forward, Owner: virtualtopic.ByOperator, From: from, To: []string{"new/" + from}, Keep: []string{"gw"}, MadeIn: []uint64{3}}
		rule, err := virtualtopic.Compile(spec, number)
		Must(t, err)
		return rule
	}
	before, after, removed := forward("a/#", 1), forward("b/#", 1), forward("c/#", 2)
	seen := storage.LastSeen{Client: virtualtopic.Client{User: "a", ID: "bc"}, At: someTime}
	lookalike := storage.LastSeen{Client: virtualtopic.Client{User: "ab", ID: "c"}, At: someTime}
	r.SaveRules(virtualtopic.Change{Added: []*virtualtopic.Rule{before, removed}, LastNumber: 2})
	r.SaveLastSeen(seen)
	r.SaveLastSeen(lookalike)
	r.Commit()
	r.SaveRules(virtualtopic.Change{Removed: []*virtualtopic.Rule{before, removed}, Added: []*virtualtopic.Rule{after}, LastNumber: 2})
	r.DeleteLastSeen(lookalike.Client)

	r.Reopen()
	Equal(t, "rules", r.Snapshot.Rules.Rules(), []*virtualtopic.Rule{after})
	Equal(t, "seen", r.Snapshot.LastSeen, []storage.LastSeen{seen})
	change, err := r.Snapshot.Rules.Prepare(virtualtopic.Edit{Make: []virtualtopic.Spec{removed.Spec}})
	Must(t, err)
	Equal(t, "the next rule's number", change.LastNumber, 3)
}

func retainedSurvive(t *testing.T, r *Fixture) {
	forwarded := &storage.RetainedValue{Name: "new", PublishedAs: "old", MovedBy: 7, Stamp: someTime.UnixNano(), Body: fullBody()}
	forwarded.Publisher = virtualtopic.Client{ID: "pump", User: "ann"}
	replacement := Retained("replaced", Body(1, 10))
	displaced := &storage.RetainedValue{Name: "new", PublishedAs: "new", Body: Body(4, 10), DisplacedBy: 9}
	r.SaveRetained(forwarded)
	r.SaveRetained(displaced)
	r.SaveRetained(Retained("replaced", Body(2, 5000)))
	r.SaveRetained(Retained("deleted", Body(3, 5000)))
	r.Commit()
	r.SaveRetained(replacement)
	r.DeleteRetained("deleted")
	r.DeleteRetained("never there")
	r.Commit()
	size := r.Size()

	r.Reopen()
	Equal(t, "Size", r.Size(), size)
	view := r.ViewRetained()
	ExpectRetained(t, valuesOf(t, view.Displaced()), displaced)
	ExpectRetained(t, valuesOf(t, view), forwarded, replacement)
	view.Close()
	totals := r.RetainedTotals()
	Equal(t, "the totals", []int64{totals.Values, totals.Displaced, totals.Moved}, []int64{2, 1, 1})
	r.DeleteDisplaced("new")
	r.DeleteRetained("new")
	r.DeleteRetained("replaced")
	r.AwaitEmpty()
}

func fullBody() *storage.Body {
	return storage.NewBody(&message.Message{
		Payload: []byte("payload"), Properties: []byte{1, 1}, Expires: someTime.UnixMilli(), QoS: 2, Retain: true,
	})
}

func idsAreFresh(t *testing.T, r *Fixture) {
	session, orphan := r.NewSession(), r.Consumer(r.NewID())
	orphan.Append(Entry(Body(1, 10)))
	r.Reopen()
	for range 3 {
		if id := r.NewID(); id == session.ID || id == orphan.ID {
			t.Fatalf("ID %d was given out again", id)
		}
	}
}

func strayPartsAreForgotten(t *testing.T, r *Fixture) {
	id := r.NewSession().ID
	r.SaveSubscription(id, message.Subscription{Filter: "a"})
	r.SaveReceived(id, 1)
	r.DeleteSession(id)
	r.Reopen()
	Equal(t, "number of sessions", len(r.Snapshot.Sessions), 0)

	r.SaveSession(storage.Session{ID: id})
	r.Reopen()
	Equal(t, "a later session with that ID", *r.Snapshot.Sessions[0],
		storage.StoredSession{Session: storage.Session{ID: id}, Progress: storage.Progress{Next: 1}})
}
