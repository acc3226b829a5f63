package torture

import (
	"fmt"
	"math"
	"sort"
	"sync"
	"sync/atomic"
	"time"
)

// A tick orders the events of a trial. No two have the same one, and it keeps up with the time since the trial began.
type tick int64

const (
	tickLength      = time.Microsecond
	never      tick = math.MaxInt64
)

// A window is the time within which something happened, or may have held.
type window struct{ from, until tick }

func (w window) overlaps(other window) bool { return w.from <= other.until && other.from <= w.until }

// A timeline has each state of the rules, or of a session's filters. From the request for a change
// to its answer, both the old state and the new may hold.
type timeline[S any] struct {
	spans   []span[S]
	current int // the span that was last confirmed
}

type span[S any] struct {
	window
	state S
}

func newTimeline[S any](first S) *timeline[S] {
	return &timeline[S]{spans: []span[S]{{window{0, never}, first}}}
}

func (tl *timeline[S]) propose(state S, now tick) {
	tl.spans = append(tl.spans, span[S]{window{now, never}, state})
}

func (tl *timeline[S]) confirm(now tick) {
	tl.spans[tl.current].until, tl.current = now, len(tl.spans)-1
}

// abandon ends a proposal that a kill undid, but which may have acted until then.
func (tl *timeline[S]) abandon(now tick) { tl.spans[len(tl.spans)-1].until = now }

// withdraw forgets a proposal that was refused, and so must never have acted.
func (tl *timeline[S]) withdraw() { tl.spans = tl.spans[:len(tl.spans)-1] }

// reduced has a part of each state, and one span for as long as that part stays equal.
func (tl *timeline[S]) reduced(part func(S) S, equal func(a, b S) bool) *timeline[S] {
	var spans []span[S]
	for _, s := range tl.spans {
		s.state = part(s.state)
		if n := len(spans); n > 0 && spans[n-1].overlaps(s.window) && equal(spans[n-1].state, s.state) {
			spans[n-1].until = max(spans[n-1].until, s.until)
		} else {
			spans = append(spans, s)
		}
	}
	return &timeline[S]{spans: spans}
}

func (tl *timeline[S]) during(w window) (states []S) {
	for _, s := range tl.spans {
		if s.from > w.until {
			break
		}
		if s.overlaps(w) {
			states = append(states, s.state)
		}
	}
	return states
}

// firstAfter is when, from a tick on, a state may first have held that passes a test.
func (tl *timeline[S]) firstAfter(from tick, passes func(S) bool) tick {
	for _, s := range tl.spans {
		if s.until >= from && passes(s.state) {
			return max(s.from, from)
		}
	}
	return never
}

// A message is one that a client has published.
type message struct {
	number     int // among those of all publishers
	publisher  string
	root, leaf string
	qos        byte
	level      int // what conditions look at
	padding    int

	on           *connection // that it was first sent on
	left         tick        // when its publisher connected again and gave up on an answer, or else 0
	routed       window      // from its first sending until it is known to be done with
	sendings     int
	acknowledged bool
	straggles    bool  // those of its publisher's next connection may overtake it
	hasty        bool  // its publisher may have switched between names too often to be followed
	will         *will // if it is one, it counts as acknowledged once it is sure to have been published
}

func (m *message) topic() string { return m.root + "/" + m.leaf }

func (m *message) String() string {
	text := fmt.Sprintf("message %d of %s (%s, QoS %d, level %d, sent %d times in %v, acknowledged: %t)",
		m.number, m.publisher, m.topic(), m.qos, m.level, m.sendings, m.routed, m.acknowledged)
	if m.on != nil && m.on.node != "" {
		text += ", through " + m.on.node
	}
	if m.will != nil {
		text += fmt.Sprintf(", a will (%s)", m.will.outcome)
	}
	return text
}

// An arrival is a message as a receiver's application sees it.
type arrival struct {
	label
	qos        byte
	dup        bool
	at         tick
	connection tick // when that began
	node       string
}

func (a arrival) String() string {
	return fmt.Sprintf("{%v, QoS %d, DUP %t, at %d on the connection of %d %s}", a.label, a.qos, a.dup, a.at, a.connection, a.node)
}

// A ledger is the record of a trial.
type ledger struct {
	acknowledged, arrived atomic.Int64
	began                 time.Time

	mu       sync.Mutex // guards the rest, and all that it points to
	clock    tick
	messages []*message
	rules    *timeline[ruleSet]
	accounts []*account
	sessions map[string][]*account // of each client whose filters change, oldest first
	changes  []*change             // those that took effect
	kills    []window
	syncs    []window  // within each, the broker synced all that it had written before
	accesses []*access // to retained values, in order
	aside    map[failure]bool
	discards []discard

	nodes          map[string]*nodeRecord // of a cluster, by name
	disconnections []disconnection
}

func newLedger() *ledger {
	return &ledger{
		began: time.Now(), rules: newTimeline(ruleSet{}),
		sessions: map[string][]*account{}, aside: map[failure]bool{}, nodes: map[string]*nodeRecord{},
	}
}

func (l *ledger) tickOf(at time.Time) tick { return tick(at.Sub(l.began) / tickLength) }

// write makes an entry at a new tick.
func (l *ledger) write(entry func(now tick)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.clock = max(l.clock+1, l.tickOf(time.Now()))
	entry(l.clock)
}

func (l *ledger) open(a *account) *account {
	a.arrivals = map[*message][]arrival{}
	l.write(func(now tick) { a.life, l.accounts = window{now, never}, append(l.accounts, a) })
	return a
}

// beginSession notes a client's new session, which has ended its last one.
func (l *ledger) beginSession(client string, on *connection, durable bool) *account {
	a := sessionAccount(client)
	if !durable {
		a.cleanOn = on
	}
	l.write(func(now tick) { a.life, l.sessions[client] = window{now, never}, append(l.sessions[client], a) })
	return a
}

// enter numbers a new message.
func (l *ledger) enter(m *message) {
	l.write(func(now tick) {
		m.number, m.routed = len(l.messages), window{now, never}
		l.messages = append(l.messages, m)
	})
}

func (l *ledger) now() (now tick) {
	l.write(func(at tick) { now = at })
	return now
}

// safeUntil is when a kill may have taken what the broker wrote within w and did not wait for.
func (l *ledger) safeUntil(w window) tick {
	k := sort.Search(len(l.kills), func(i int) bool { return l.kills[i].until >= w.from })
	s := sort.Search(len(l.syncs), func(i int) bool { return l.syncs[i].from > w.until })
	if k == len(l.kills) || s < len(l.syncs) && l.syncs[s].until < l.kills[k].from {
		return never
	}
	return l.kills[k].from
}

// receive credits the accounts with the message that has this payload.
func (l *ledger) receive(payload string, got arrival, accounts ...*account) (err error) {
	l.write(func(now tick) {
		v, known := identify(payload, len(payload), l.messages)
		if !known {
			err = fmt.Errorf("%w: nobody published %.200q, which came on %s", errMisconduct, payload, got.name)
			return
		}
		m := v.message
		got.at, got.marks = now, v.marks
		for _, a := range accounts {
			a.arrivals[m] = append(a.arrivals[m], got)
		}
	})
	l.arrived.Add(1)
	return err
}
