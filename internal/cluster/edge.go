package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
)

// An Edge is a node's door for its own connections. It logs them in, and passes their
// packets to whichever broker has the sessions now.
type Edge struct {
	// Traffic is what has crossed this node's connections since it was last reported.
	Traffic broker.Traffic

	name   string
	last   *uplink // the node's goroutine's
	policy atomic.Pointer[access.Policy]
	lastID atomic.Uint64

	mu       sync.RWMutex
	guests   map[uint64]*guest
	up       *uplink       // nil between brokers
	attached chan struct{} // closed when up is next set
	closed   bool
}

// An uplink is a node's end of a line.
type uplink struct {
	*line
	edge     *Edge
	isolated bool
	// term is that of the leader at the other end.
	term uint64
	done chan struct{} // closed when the reader has finished

	callMu sync.Mutex
	calls  map[uint64]chan result

	// The reader owns these.
	message message.Message
	copied  []byte
	kept    *message.Message // a copy of message that waiting deliveries share
	next    delivery
	out     session.Flusher
}

var errNoLeader = message.Refuse(message.ServerUnavailable, "the cluster has no leader at the moment; try again")

// Enter implements broker.Door.
func (e *Edge) Enter(ctx context.Context, hello broker.Hello, link broker.Link) (broker.Visitor, error) {
	g := &guest{edge: e, id: e.lastID.Add(1), link: link, subscriptions: map[string]message.Subscription{}}
	g.settled.L = &g.mu
	for policy := (*access.Policy)(nil); policy != e.Policy(); {
		policy = e.Policy()
		var err error
		if g.login, err = policy.Login(ctx, hello.Credentials); err != nil {
			return nil, err
		}
		g.hello = hello
		g.hello.Password = nil
		g.hello.Guest = &broker.Guest{Node: e.name, Connection: rand.Text()[:16], User: g.login.User, Operator: g.login.Operator, Assigned: hello.ClientID == ""}
		if hello.ClientID == "" {
			g.hello.ClientID = broker.AssignID()
		}
		e.mu.Lock()
		if e.closed {
			e.mu.Unlock()
			return nil, broker.ErrStopping
		} else if policy == e.Policy() {
			e.guests[g.id], g.up = g, e.up
			e.mu.Unlock()
			break
		}
		e.mu.Unlock()
	}
	if err := g.connect(ctx); err != nil {
		g.Close(broker.Goodbye{DiscardWill: true})
		return nil, err
	}
	return g, nil
}

// Committed is for hooks. A node is told of nothing before it is committed.
func (*Edge) Committed(storage.Ticket) bool { return true }

// Notify is for hooks, as Committed is.
func (*Edge) Notify(storage.Ticket, func()) bool { return false }

// Policy is the logins in force on this node.
func (e *Edge) Policy() *access.Policy { return e.policy.Load() }

// SetPolicy disconnects the clients whose login is gone, or has gained or lost the operator's rights.
func (e *Edge) SetPolicy(policy *access.Policy) {
	e.mu.Lock()
	e.policy.Store(policy)
	e.mu.Unlock()
	for _, g := range e.listGuests() {
		if login, err := policy.Renew(context.Background(), g.login); err == nil && login.Operator == g.login.Operator {
			g.login = login // only SetPolicy reads it again, and one runs at a time
		} else {
			g.kick(message.Refuse(message.NotAuthorized, "the login is no longer valid"))
		}
	}
}

func (e *Edge) listGuests() []*guest {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return slices.Collect(maps.Values(e.guests))
}

func (e *Edge) connections() int {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return len(e.guests)
}

func (e *Edge) forget(g *guest) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.guests, g.id)
}

// uplink is nil if there is none that works.
func (e *Edge) uplink() *uplink {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.up
}

// attach moves all connections to a new line. Only the node's goroutine calls it and detach.
func (e *Edge) attach(stream io.ReadWriteCloser, term uint64) {
	e.detach()
	up := &uplink{line: newLine(stream), edge: e, isolated: term == 0, term: term, done: make(chan struct{}), calls: map[uint64]chan result{}}
	e.mu.Lock()
	guests := slices.Collect(maps.Values(e.guests))
	e.up, e.last = up, up
	close(e.attached)
	e.attached = make(chan struct{})
	e.mu.Unlock()
	// In the order that they came, so that of two with one client ID the later stays.
	slices.SortFunc(guests, func(a, b *guest) int { return int(a.id) - int(b.id) })
	for _, g := range guests {
		g.rejoin(up)
	}
	up.flush()
	go func() {
		defer close(up.done)
		_ = up.run(up.handle, up.out.Flush) // the node sees that it has ended, and why matters little
		e.mu.Lock()
		e.up = nil
		e.mu.Unlock()
		for _, g := range e.listGuests() {
			g.lose(up)
		}
	}()
}

func (e *Edge) detach() {
	if e.last != nil {
		e.last.close()
		<-e.last.done
	}
}

// report gives the broker this node's share of the figures.
func (e *Edge) report() {
	if up := e.uplink(); up != nil {
		t := &e.Traffic
		if report := (trafficReport{t.Received.Take(), t.Sent.Take(), t.Connections.Swap(0)}); report != (trafficReport{}) {
			up.put(opTraffic, 0, toJSON(report))
			up.flush()
		}
	}
}

// close ends every connection. Their sessions and wills wait, as after any stop, for the clients to come back.
func (e *Edge) close() {
	e.mu.Lock()
	e.closed = true
	close(e.attached)
	e.attached = make(chan struct{})
	e.mu.Unlock()
	e.detach()
	for _, g := range e.listGuests() {
		g.kick(broker.ErrStopping)
	}
}

func (up *uplink) handle(o op, id uint64, body []byte) error {
	r := reader{data: body}
	switch o {
	case opMessage:
		if up.copied = append(up.copied[:0], body...); len(body) > maxRemembered {
			r.data, up.copied = up.copied, nil
		} else {
			r.data = up.copied
		}
		up.kept = nil
		r.message(&up.message)
		return r.err
	case opResult:
		return up.deliverResult(id, body)
	}
	up.edge.mu.RLock()
	g := up.edge.guests[id]
	up.edge.mu.RUnlock()
	switch {
	case g == nil:
	case o == opPush || o == opSend:
		if r.delivery(&up.next, g.lastName); r.err == nil {
			g.deliver(up, o)
		}
	case o == opAnswer:
		return g.answered(up, body)
	case o == opRelease:
		g.release(up, uint16(r.number()))
	case o == opKick:
		var why message.Refusal
		r.err = json.Unmarshal(body, &why)
		up.out.Flush()
		g.kick(&why)
	case o == opClosed:
		up.edge.forget(g)
	default:
		return errFrame
	}
	return r.err
}
