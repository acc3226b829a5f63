package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// A connection is not read while it has this much that awaits an answer, or a broker.
	maxAsked     = 1 << 20
	questionCost = 256
)

// A guest is one connection at an edge. It keeps what is needed to go on under another broker:
// its subscriptions, and the packets that have not been answered.
type guest struct {
	edge  *Edge
	id    uint64
	link  broker.Link
	hello broker.Hello
	login access.Login

	// The connection's goroutine owns these.
	out     session.Flusher
	scratch []byte
	unsent  *uplink // has frames that have not been flushed

	lastName string // the uplink's reader's

	mu            sync.Mutex
	settled       sync.Cond // a question has been answered, or the guest has been kicked
	up            *uplink
	welcome       *broker.Welcome // nil until it is admitted
	subscriptions map[string]message.Subscription
	questions     []*question
	asked         int // their cost
	slow          int // how many of them may block at the broker
	unreleased    int // QoS 2 publishes whose exchange is open
	unknown       bool
	registered    bool // for direct delivery, which a broker keeps only in memory
	kicked        *message.Refusal
	closing       bool
	refused       bool
	gone          bool // no broker needs to hear of it
	inbound
}

// A question is a packet that the broker has yet to answer, or to be sent.
type question struct {
	op   op
	body []byte
	sent bool
	// kind and packetID are those of the acknowledgement, if there is one.
	kind     wire.Kind
	packetID uint16
	slow     bool
	command  bool
	repeated bool // an earlier broker was sent it too
	// then takes the answer on the uplink's reader, ahead of any delivery that follows it.
	then func(answer []byte) error
	// A question is done without being answered if it is given up.
	done, answered bool
}

var _ broker.Visitor = (*guest)(nil)

// ask sends a question, or keeps it for the next broker. g.mu is held.
func (g *guest) ask(q *question) {
	if g.questions, g.asked = append(g.questions, q), g.asked+questionCost+len(q.body); q.slow {
		g.slow++
	}
	if g.up != nil {
		q.sent, g.unsent = true, g.up
		g.up.put(q.op, g.id, q.body)
	}
}

func (g *guest) settle(q *question) {
	if q.done, g.asked = true, g.asked-questionCost-len(q.body); q.slow {
		g.slow--
	}
	g.settled.Broadcast()
}

// await blocks the connection until enough has been answered. g.mu is held.
func (g *guest) await(enough func() bool) error {
	if !enough() && g.kicked == nil {
		g.mu.Unlock()
		g.Flush()
		g.mu.Lock()
	}
	for !enough() && g.kicked == nil {
		g.settled.Wait()
	}
	if !enough() {
		return g.kicked
	}
	return nil
}

func (g *guest) askAndWait(q *question) error {
	g.Flush() // not later, since q.then may use g.out
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.kicked != nil {
		return g.kicked
	}
	q.slow = true
	if g.ask(q); g.up != nil {
		g.up.flush()
	}
	for !q.done && g.kicked == nil {
		g.settled.Wait()
	}
	if !q.answered {
		return g.kicked
	}
	return nil
}

// answered is called by the uplink's reader.
func (g *guest) answered(up *uplink, body []byte) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.kicked != nil {
		return nil // its connection no longer waits
	}
	if len(g.questions) == 0 || g.questions[0].op == opClose {
		return errFrame
	}
	q := g.questions[0]
	g.questions[0], g.questions = nil, g.questions[1:]
	q.answered = true
	defer g.settle(q)
	if q.then != nil {
		return q.then(body)
	}
	r := reader{data: body}
	receipt := r.receipt()
	if q.kind == wire.Pubcomp || q.kind == wire.Pubrec && receipt.Code.Failed() {
		g.unreleased = max(g.unreleased-1, 0)
	}
	if q.repeated && receipt.Code == message.PacketIDNotFound {
		receipt.Code = message.Success // the last leader had freed it
	}
	if q.kind != 0 {
		g.link.Answer(q.kind, q.packetID, receipt, &up.out)
	}
	return r.err
}

func (g *guest) connect(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { g.giveUp(errNoLeader) })()
	var a admission
	err := g.askAndWait(&question{op: opConnect, body: toJSON(arrival{Hello: g.hello}), then: func(answer []byte) error {
		err := json.Unmarshal(answer, &a)
		if g.refused = a.Refusal != nil; err == nil && !g.refused {
			g.welcome, g.unknown = &a.Welcome, g.up.isolated
			for _, sub := range a.Subscriptions {
				g.subscriptions[sub.String()] = sub
			}
		}
		return err
	}})
	if err == nil && a.Refusal != nil {
		return a.Refusal
	}
	return err
}

// giveUp ends a wait for admission, and leaves it to the handshake to tell the client.
func (g *guest) giveUp(why *message.Refusal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.welcome == nil {
		g.kickLocked(why)
	}
}

func (g *guest) kick(why *message.Refusal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.kickLocked(why)
}

func (g *guest) kickLocked(why *message.Refusal) {
	if g.kicked == nil {
		if g.kicked = why; g.welcome != nil {
			g.link.Close(why)
		}
		g.settled.Broadcast()
	}
}

// Welcome implements broker.Visitor.
func (g *guest) Welcome() broker.Welcome { return *g.welcome }

// Out implements broker.Visitor.
func (g *guest) Out() *session.Flusher { return &g.out }

// Flush implements broker.Visitor.
func (g *guest) Flush() {
	if g.out.Flush(); g.unsent != nil {
		g.unsent.flush()
		g.unsent = nil
	}
}

// Publish implements broker.Visitor.
func (g *guest) Publish(p *message.Publish) (broker.Receipt, error) {
	g.scratch = appendPublish(g.scratch[:0], p)
	body, slow := g.scratch, mayBlock(opPublish, p)
	if cap(g.scratch) > 4<<10 {
		g.scratch = nil
	}
	g.mu.Lock()
	up := g.up
	if p.QoS == message.ExactlyOnce && g.hello.Expiry > 0 {
		g.checkNotIsolated() // it may repeat one of an earlier connection
	}
	switch {
	case g.kicked != nil:
		defer g.mu.Unlock()
		return broker.Receipt{}, g.kicked
	case p.QoS == message.AtMostOnce && !slow && g.slow == 0 && up != nil:
		up.put(opCast, g.id, body)
		g.mu.Unlock()
		g.unsent = up
		up.awaitRoom()
		return broker.Receipt{}, nil
	}
	// Behind something slow, even QoS 0 is answered, which bounds what waits at the broker.
	q := &question{op: opPublish, body: bytes.Clone(body), kind: answerKind(p.QoS), packetID: p.PacketID, slow: slow}
	if q.command = slow && virtualtopic.IsControl(string(p.Name)); p.QoS == message.ExactlyOnce {
		g.unreleased++
	}
	g.registered = g.registered || q.command && string(p.Name) == virtualtopic.Control+"/"+route.RegisterCommand
	g.ask(q)
	// After a command, the client's next packet must see its effect.
	err := g.await(func() bool { return g.asked < maxAsked && (q.done || !q.command) })
	if g.mu.Unlock(); up != nil {
		up.awaitRoom()
	}
	return broker.Receipt{Hitch: broker.Later}, err
}

// Released implements broker.Visitor.
func (g *guest) Released(packetID uint16) (broker.Receipt, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.checkNotIsolated(); g.kicked != nil {
		return broker.Receipt{}, g.kicked
	}
	g.ask(&question{op: opReleased, body: appendNumbers(nil, uint64(packetID)), kind: wire.Pubcomp, packetID: packetID})
	return broker.Receipt{Hitch: broker.Later}, g.await(func() bool { return g.asked < maxAsked })
}

// checkNotIsolated ends a connection that would have an isolated broker answer for a QoS 2
// exchange. Only the leader can free that packet ID, and would take a later message under it for a repeat.
func (g *guest) checkNotIsolated() {
	if g.up != nil && g.up.isolated {
		g.kickLocked(errExchangeOpen)
	}
}

// midExchange reports whether a QoS 2 exchange is open, in either direction.
func (g *guest) midExchange() bool {
	return g.unreleased > 0 || len(g.begun) > 0 || slices.ContainsFunc(g.questions, func(q *question) bool { return q.op == opReleased })
}

// Subscribe implements broker.Visitor.
func (g *guest) Subscribe(wanted []message.Subscription, properties []message.UserProperty, answer func(broker.Grant)) error {
	return g.askAndWait(&question{op: opSubscribe, body: toJSON(subscribing{Wanted: wanted, Properties: properties}), then: func(body []byte) error {
		var grant broker.Grant
		if err := json.Unmarshal(body, &grant); err != nil || len(grant.Codes) != len(wanted) {
			return errFrame
		}
		for i, want := range wanted {
			if sub, _ := want.Parse(); !grant.Codes[i].Failed() { // the broker has accepted both
				sub.Settings, _ = message.ReadSettings(properties)
				g.subscriptions[sub.String()] = sub
			}
		}
		grant.Ticket = 0
		answer(grant)
		return nil
	}})
}

// Unsubscribe implements broker.Visitor.
func (g *guest) Unsubscribe(filters []string) (grant broker.Grant, err error) {
	err = g.askAndWait(&question{op: opUnsubscribe, body: toJSON(subscribing{Filters: filters}), then: func(body []byte) error {
		for _, filter := range filters {
			delete(g.subscriptions, filter)
		}
		return json.Unmarshal(body, &grant)
	}})
	grant.Ticket = 0
	return grant, err
}

// Close implements broker.Visitor. The guest is forgotten once a broker has stored that.
func (g *guest) Close(goodbye broker.Goodbye) {
	g.mu.Lock()
	g.closing, g.waiting = true, nil
	// One that was never admitted has nothing to undo, unless a broker has a seat for it now.
	forget := g.welcome == nil && (g.up == nil || len(g.questions) == 0 && !g.refused)
	if g.gone = forget; !forget {
		g.ask(&question{op: opClose, body: toJSON(goodbye)})
	}
	g.mu.Unlock()
	if g.Flush(); forget {
		g.edge.forget(g)
	}
}

// lose is for an uplink that has ended.
func (g *guest) lose(up *uplink) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.up == up {
		g.up, g.live, g.credit = nil, false, 0
		// The next broker sends again what has a packet ID.
		g.waiting = slices.DeleteFunc(g.waiting, func(w waiting) bool { return w.QoS > message.AtMostOnce })
		for i := range g.waiting {
			g.waiting[i].cost = 0
		}
	}
}

var (
	errCommandInDoubt = message.Refuse(message.ServerUnavailable, "the cluster's leader changed during a command, which may or may not have taken effect")
	errExchangeOpen   = message.Refuse(message.ServerUnavailable, "this node has lost its cluster in the middle of a QoS 2 exchange")
	errRegisterAgain  = message.Refuse(message.ServerUnavailable, "the cluster's leader has changed, so register again")
)

// rejoin does on a new uplink what a client does when it reconnects.
func (g *guest) rejoin(up *uplink) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.welcome == nil && (g.closing || g.kicked != nil || g.refused) {
		if g.gone = true; g.closing {
			g.edge.forget(g)
		}
	}
	if g.gone {
		return
	}
	switch {
	case slices.ContainsFunc(g.questions, func(q *question) bool { return q.command && q.sent }):
		g.kickLocked(errCommandInDoubt)
	case up.isolated && g.midExchange():
		g.kickLocked(errExchangeOpen)
	case g.registered && g.welcome != nil:
		g.kickLocked(errRegisterAgain)
	}
	g.up = up
	if g.welcome != nil {
		past := broker.Past{Subscriptions: slices.Collect(maps.Values(g.subscriptions)), Unknown: g.unknown, MidExchange: g.midExchange()}
		up.put(opRejoin, g.id, toJSON(arrival{g.hello, past}))
		g.unknown = g.unknown && up.isolated
	}
	g.questions = slices.DeleteFunc(g.questions, func(q *question) bool {
		// QoS 0 that was sent may have arrived. A connection that has been kicked gets no more answers.
		drop := q.op == opPublish && q.kind == 0 && q.sent || g.kicked != nil && q.op != opClose
		if drop {
			g.settle(q)
		} else {
			q.sent, q.repeated = true, q.sent
			up.put(q.op, g.id, q.body)
		}
		return drop
	})
	g.startIfQuiet()
}
