package routing

import (
	"slices"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A recording is in no Audience. So it does not count as the first subscriber that a held message
// waits for, and a message that has waited is not recorded a second time.

// A RecordedTopic is one of a plan's topics that some record rules take.
type RecordedTopic struct {
	// Topic is the actual one.
	Topic     string
	Recorders []virtualtopic.Recorder
	Meters    []delivery.Meter // one for each of Recorders

	source     storage.RecordedSource
	recordings []*storage.Recording // that of each of Recorders
	passed     []*storage.Recording // room for those whose conditions the current message passes
}

// addRecorders gives a plan the record rules of its topics. A proxy's topic is recorded when the remote sends it back. mu is held.
func (r *Router) addRecorders(pl *Plan, publisher virtualtopic.Client) {
	for _, to := range pl.Topics {
		recorders := to.Recorders()
		if len(recorders) == 0 || to.Proxy != nil {
			continue
		}
		t := RecordedTopic{Topic: to.Actual(), Recorders: recorders, source: storage.RecordedSource{Name: to.Used, Publisher: publisher}}
		t.Meters = make([]delivery.Meter, len(recorders))
		for _, by := range recorders {
			recording := r.recordings[by.Rule.Lineage]
			if filter := to.OtherName(by.Rule); filter != "" && recording != nil {
				recording.AddOtherName(filter)
			}
			if t.recordings = append(t.recordings, recording); by.Tests == nil {
				pl.rules = append(pl.rules, by.Rule)
			} else if by.Mapping != nil {
				pl.setMapped()
			}
		}
		pl.Recorded = append(pl.Recorded, t)
	}
}

// Passes reports whether a record rule takes the current message.
func Passes(by *virtualtopic.Recorder, m *delivery.Message, evaluator virtualtopic.Evaluator) (passes bool) {
	if by.Mapping == nil {
		return virtualtopic.AllHold(evaluator, by.Tests)
	}
	for _, shape := range m.Mapped(by.Mapping).Shapes {
		m.With(shape, nil, func() { passes = passes || virtualtopic.AllHold(evaluator, by.Tests) })
	}
	return passes
}

// Record adds the current message to the recordings of the plan's topics, once for each topic however many rules take it.
func (pl *Plan) Record(m *delivery.Message, store storage.Backend) (got delivery.Outcome) {
	for i := range pl.Recorded {
		t := &pl.Recorded[i]
		isRefused := m.IsDroppable() && store.Full() != nil
		t.passed = t.passed[:0]
		for j := range t.Recorders {
			switch by := &t.Recorders[j]; {
			case by.Tests != nil && !Passes(by, m, m):
				m.Record(t.loss(message.DropFiltered, by.Rule))
				got = max(got, delivery.Filtered)
			case isRefused:
				m.Record(t.loss(message.DropStoreFull, by.Rule))
				got = delivery.Accepted
			default:
				m.Count(nil, &t.Meters[j])
				if t.passed = append(t.passed, t.recordings[j]); by.Tests != nil {
					by.Rule.Counts.Messages.Add(1)
				}
			}
		}
		if len(t.passed) == 0 {
			continue
		}
		ticket := store.Record(t.passed, &t.source, m.Message())
		if m.Wrote, got = true, delivery.Accepted; !m.IsDroppable() {
			m.AckAfter(ticket)
		}
	}
	return got
}

func (t *RecordedTopic) loss(reason message.Drop, rule *virtualtopic.Rule) message.Loss {
	return message.Loss{Reason: reason, Client: rule.ID(), Topic: t.source.Name, Actual: t.Topic, Rule: rule}
}

// WouldRecord reports whether a plan would record the current message, or one that its binds and copies make. It counts nothing.
func (p *Planner) WouldRecord(pl *Plan) bool {
	m := &p.Message
	records := func(pl *Plan) bool {
		return slices.ContainsFunc(pl.Recorded, func(t RecordedTopic) bool {
			return slices.ContainsFunc(t.Recorders, func(by virtualtopic.Recorder) bool { return Passes(&by, m, m.Lookahead()) })
		})
	}
	would := records(pl)
	if pl.IsMapped() {
		for _, r := range p.Prepare(pl, nil).Messages {
			m.With(r.Shape, nil, func() { would = would || records(r.Plan) })
		}
	}
	return would
}

// AddRecording gives a record rule its recording, before the rule is in force.
func (r *Router) AddRecording(rule *virtualtopic.Rule, recording *storage.Recording) {
	r.mu.Lock()
	defer r.unlock()
	r.recordings[rule.Lineage] = recording
}

// RecordRules lists them, oldest first.
func (r *Router) RecordRules() []*virtualtopic.Rule {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.rules.RecordRules()
}

// Revision grows with each change of rules, rights or subscriptions.
func (r *Router) Revision() uint64 { return r.changes.revision.Load() }

// Subscription returns a client with its subscription to a filter. The client is zero if it has none.
func (r *Router) Subscription(clientID, filter string) (virtualtopic.Client, message.Subscription) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	sub, found := r.subscriptions.Find(clientID, message.Subscription{Filter: filter})
	if !found {
		return virtualtopic.Client{}, sub
	}
	return r.subscriptions.ClientByID(clientID), sub
}
