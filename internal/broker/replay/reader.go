package replay

import (
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// maxKnownNames is how many names a reader remembers the deliveries of. It forgets them all when it has more.
	maxKnownNames = 16 << 10
	// maxProgramTime ends a read whose messages need programs or conditions, once the message at hand is done.
	maxProgramTime = 10 * time.Millisecond
)

// A reader gives one client the recorded messages under a filter, by the rules and rights that are in force as it reads.
// It belongs to one goroutine.
type reader struct {
	o   *Options
	who virtualtopic.Client
	sub message.Subscription
	// replay is set for a subscription. Without it, names stay as they are, no subscribe rule acts, and no drop is counted.
	replay *virtualtopic.ReplayName

	subscriber virtualtopic.Subscriber
	rules      []*virtualtopic.Rule // those that record any of the names
	query      storage.RecordingQuery
	stored     *storage.RecordingReader
	known      map[string][]virtualtopic.Delivery // by recorded name
	message    delivery.Message
	leftOut    string // without replay, why the first message that a program could not shape was left out
}

// A page takes what a reader gives.
type page interface {
	// add is given each delivery of a recorded message. It may keep the bytes of m.
	add(of *storage.Recorded, e *message.Envelope, m *message.Message)
	isFull() bool
}

func (o *Options) newReader(replay *virtualtopic.ReplayName, from, began int64) *reader {
	return &reader{o: o, replay: replay, query: storage.RecordingQuery{From: from, Began: began}, message: delivery.Message{Shared: o.Shared}}
}

// follow has the reader go by the rules as they are now. It keeps its place.
func (r *reader) follow(who virtualtopic.Client, sub message.Subscription) {
	if who != r.who || sub != r.sub {
		r.who, r.sub, r.subscriber = who, sub, virtualtopic.SoleSubscriber(who, sub)
	}
	names, rules := r.o.recorded(who, sub.Filter)
	if r.known = nil; r.stored != nil && slices.Equal(names, r.query.Filters) && slices.Equal(rules, r.rules) {
		return
	}
	r.rules, r.query.Filters, r.query.Lineages = rules, names, nil
	for _, rule := range rules {
		r.query.Lineages = append(r.query.Lineages, rule.Lineage)
	}
	r.seek(r.next())
}

// recorded is Table.Recorded, with the rules that took any of the names through a forward which has since gone.
func (o *Options) recorded(who virtualtopic.Client, filter string) (names []string, rules []*virtualtopic.Rule) {
	var all []*virtualtopic.Rule
	o.Router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) {
		names, rules = table.Recorded(who, filter)
		all = table.RecordRules()
	})
	isWanted := func(other string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return topic.Overlap(name, other) })
	}
	return names, slices.DeleteFunc(all, func(rule *virtualtopic.Rule) bool {
		recording := o.Router.Backlog(rule).Recording
		return !slices.Contains(rules, rule) && (recording == nil || !slices.ContainsFunc(recording.OtherNames(), isWanted))
	})
}

func (r *reader) seek(stamp int64) {
	r.query.From = stamp
	r.stored = r.o.Store.ReadRecordings(r.query)
}

// next is the lowest stamp that the reader has not passed.
func (r *reader) next() int64 {
	if r.stored == nil {
		return r.query.From
	}
	return r.stored.Next
}

// read adds some of the messages before the stamp end to a page. It may add none though there are more.
func (r *reader) read(end int64, into page) error {
	began := time.Now()
	defer r.message.ForgetShapes()
	return r.stored.Read(end, func(m *storage.Recorded) bool {
		if r.sub.NoLocal && m.Publisher.ID == r.who.ID {
			return true
		}
		switch deliveries := r.deliveriesOf(m.Name); {
		case len(deliveries) == 0:
			return true
		case len(deliveries) == 1 && deliveries[0].Mapping == nil && deliveries[0].Conditional == nil:
			into.add(m, &deliveries[0].Envelope, &m.Message)
			return !into.isFull()
		default:
			r.addShaped(m, deliveries, into)
			return !into.isFull() && time.Since(began) < maxProgramTime
		}
	})
}

func (r *reader) deliveriesOf(name string) []virtualtopic.Delivery {
	if deliveries, known := r.known[name]; known {
		return deliveries
	}
	name = strings.Clone(name) // or it would keep its chunk
	var deliveries []virtualtopic.Delivery
	r.o.Router.Read(func(table *virtualtopic.Table, _ *virtualtopic.Subscriptions) {
		t := table.Topic(table.Actual(name), name)
		if r.replay == nil {
			t = t.WithoutSubscribeRules(r.who)
		}
		deliveries = t.Deliveries(r.subscriber)
	})
	for i := range deliveries {
		r.rename(&deliveries[i])
	}
	if r.known == nil || len(r.known) == maxKnownNames {
		r.known = map[string][]virtualtopic.Delivery{}
	}
	r.known[name] = deliveries
	return deliveries
}

// rename also takes away any priority, by which one message could overtake another.
func (r *reader) rename(d *virtualtopic.Delivery) {
	if d.Ranking = nil; r.replay != nil {
		d.Name = r.replay.NameFor(d.Name)
	}
}

// addShaped runs the programs and tests the conditions of a message's deliveries. A message on which a program
// fails is not set aside, since it is still there to try again.
func (r *reader) addShaped(of *storage.Recorded, deliveries []virtualtopic.Delivery, into page) {
	m := &r.message
	m.BeginStored(nil, &storage.Entry{Body: &storage.Body{Message: of.Message}}, of.Publisher)
	for _, d := range deliveries {
		results := m.Mapped(d.Mapping)
		for _, miss := range results.Misses {
			switch {
			case miss.Reason == message.DropFiltered:
			case r.replay != nil:
				m.Drop(miss, d.Client, d.Name, of.Name)
			case r.leftOut == "":
				r.leftOut = miss.Cause
			}
		}
		for _, shape := range results.Shapes {
			m.With(shape, nil, func() {
				for _, passed := range virtualtopic.ApplyConditions([]virtualtopic.Delivery{d}, m.Lookahead()) {
					if d.Conditional != nil {
						r.rename(&passed)
					}
					into.add(of, &passed.Envelope, &m.Body().Message)
				}
			})
		}
	}
}

// countGaps records the drops of a reader that has fallen behind what is kept, or has met damage.
func (r *reader) countGaps(filter string) (isAny bool) {
	for _, gap := range r.stored.Gaps {
		switch drops := &r.o.Shared.Drops; {
		case r.isCovered(gap):
			continue
		case gap.Damaged > 0:
			drops.Add(message.DropDamaged, r.who.ID, filter, int(gap.Damaged))
		default:
			cause := "messages that were recorded up to " + FormatStamp(gap.To) + " were deleted before they were read"
			drops.Record(message.Loss{Reason: message.DropNotKept, Client: r.who.ID, Topic: filter, Actual: r.sub.Filter, Cause: cause})
		}
		isAny = true
	}
	r.stored.Gaps = nil
	return isAny
}

// isCovered reports whether another rule has kept all that the reader could have missed in a gap.
func (r *reader) isCovered(gap storage.Gap) bool {
	return slices.ContainsFunc(r.rules, func(rule *virtualtopic.Rule) bool {
		recording := r.o.Router.Backlog(rule).Recording
		if rule.Lineage == gap.Lineage || !rule.RecordsAll(r.sub.Filter) || recording == nil {
			return false
		}
		has := recording.Summary()
		return has.Messages > 0 && has.Oldest <= gap.From
	})
}

// timeLayout has a fixed width, so that times sort as text.
const timeLayout = "2006-01-02T15:04:05.000Z"

// FormatTime is how readers are told a time in Unix milliseconds.
func FormatTime(unixMilli int64) string { return time.UnixMilli(unixMilli).UTC().Format(timeLayout) }

// FormatStamp is FormatTime for a stamp.
func FormatStamp(stamp int64) string { return FormatTime(stamp / int64(time.Millisecond)) }
