package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
)

// An Edge accepts the connections of one node. It passes their packets to whichever
// broker has the sessions now.
type Edge struct {
	// Traffic is what has crossed this node's connections.
	Traffic  stats.Traffic
	reported trafficReport // the part of Traffic that a leader has been sent; only report uses it
	draining atomic.Bool

	name       string
	lastUplink *uplink // only the node's goroutine uses it
	lastID     atomic.Uint64

	mu       sync.RWMutex
	conns    map[uint64]*edgeConn
	up       *uplink       // nil while there is no broker to talk to
	attached chan struct{} // closed when up or refusal is next set
	// refusal is why no connection or call is taken: the node is isolated or stopping. It is nil otherwise.
	refusal *message.Refusal
}

// An uplink is an edge's end of the mux to a broker. The other end is a nodeServer.
type uplink struct {
	*mux
	edge *Edge
	// term is that of the leader at the other end.
	term uint64
	done chan struct{} // closed when the reader has finished

	callMu sync.Mutex
	calls  map[uint64]chan result

	// The reader owns these.
	message message.Message
	copied  []byte
	cloned  *message.Message // a copy of message that waiting deliveries share
	next    delivery
	out     session.Flusher
}

var (
	errNoLeader = message.Refuse(message.ServerUnavailable, "the cluster has no leader at the moment; try again")
	errIsolated = message.Refuse(message.ServerUnavailable, "this node is cut off from its cluster; use another node, or try again later")
)

// Accept implements broker.Backend.
func (e *Edge) Accept(ctx context.Context, hello broker.ConnectRequest, link broker.Link) (broker.ClientHandle, error) {
	for hello.Login.Confirmation = new(broker.Confirmation); ; {
		if client, err := e.accept(ctx, hello, link); !errors.As(err, &hello.Login.Confirmation) {
			return client, err
		}
	}
}

func (e *Edge) accept(ctx context.Context, hello broker.ConnectRequest, link broker.Link) (broker.ClientHandle, error) {
	if e.draining.Load() && hello.Login.User != access.InProcessUser {
		return nil, errDraining
	}
	ec := &edgeConn{edge: e, id: e.lastID.Add(1), link: link, subscriptions: map[string]message.Subscription{}}
	ec.changed.L = &ec.mu
	ec.hello = hello
	ec.hello.Login.Node, ec.hello.Login.Connection = e.name, rand.Text()[:16]
	e.mu.Lock()
	if e.refusal != nil {
		defer e.mu.Unlock()
		return nil, e.refusal
	}
	e.conns[ec.id], ec.up = ec, e.up
	e.mu.Unlock()
	if err := ec.connect(ctx); err != nil {
		ec.Close(broker.Disconnect{DiscardWill: true})
		return nil, err
	}
	return ec, nil
}

// Committed is always true, because the leader sends a node no acknowledgement before its commit.
func (*Edge) Committed(storage.Ticket) bool { return true }

// Notify never has anything to wait for, since every ticket is Committed.
func (*Edge) Notify(storage.Ticket, func()) bool { return false }

func (e *Edge) listConns() []*edgeConn {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return slices.Collect(maps.Values(e.conns))
}

func (e *Edge) connections() int {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return len(e.conns)
}

func (e *Edge) forget(ec *edgeConn) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.conns, ec.id)
}

// uplink returns the working uplink, or nil if there is none.
func (e *Edge) uplink() *uplink {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.up
}

// attach moves all connections to a new stream. Only the node's goroutine calls attach and detach.
func (e *Edge) attach(stream io.ReadWriteCloser, term uint64) {
	e.detach()
	up := &uplink{mux: newMux(stream), edge: e, term: term, done: make(chan struct{}), calls: map[uint64]chan result{}}
	e.mu.Lock()
	conns := slices.Collect(maps.Values(e.conns))
	e.up, e.lastUplink, e.refusal = up, up, nil
	close(e.attached)
	e.attached = make(chan struct{})
	e.mu.Unlock()
	// They rejoin in the order in which they connected, so that the later of two with one client ID keeps the session.
	slices.SortFunc(conns, func(a, b *edgeConn) int { return int(a.id) - int(b.id) })
	for _, ec := range conns {
		ec.rejoin(up)
	}
	up.flush()
	go func() {
		defer close(up.done)
		_ = up.run(up.handle, up.out.Flush) // the node sees that it has ended, and why matters little
		e.mu.Lock()
		e.up = nil
		e.mu.Unlock()
		for _, ec := range e.listConns() {
			ec.uplinkLost(up)
		}
	}()
}

func (e *Edge) detach() {
	if e.lastUplink != nil {
		e.lastUplink.close()
		<-e.lastUplink.done
	}
}

// OwnFigures has the traffic and the connections of this node, and nothing else.
func (e *Edge) OwnFigures() stats.Snapshot {
	t := &e.Traffic
	return stats.Snapshot{Received: t.Received.Load(), Sent: t.Sent.Load(), Connections: t.Connections.Load(), Connected: int64(e.connections())}
}

// report gives the broker this node's share of the figures.
func (e *Edge) report() {
	if up := e.uplink(); up != nil {
		now, was := e.OwnFigures(), e.reported
		if report := (trafficReport{now.Received.Minus(was.Received), now.Sent.Minus(was.Sent), now.Connections - was.Connections}); report != (trafficReport{}) {
			e.reported = trafficReport{now.Received, now.Sent, now.Connections}
			up.put(opTraffic, 0, toJSON(report))
			up.flush()
		}
	}
}

// isolate ends every connection, so that its client tries another node, and takes none until the next attach.
// It reports whether the edge was not isolated yet.
func (e *Edge) isolate() bool { return e.refuse(errIsolated) }

func (e *Edge) close() { e.refuse(broker.ErrStopping) }

// refuse ends every connection and tells no leader. The sessions and wills wait, as for a node that has died,
// for the clients to come back.
func (e *Edge) refuse(why *message.Refusal) (changed bool) {
	e.mu.Lock()
	changed, e.refusal = e.refusal != why, why
	close(e.attached)
	e.attached = make(chan struct{})
	e.mu.Unlock()
	e.detach()
	for _, ec := range e.listConns() {
		ec.abandon(why)
	}
	return changed
}

func (up *uplink) handle(o op, id uint64, body []byte) error {
	r := reader{data: body}
	switch o {
	case opMessage:
		if up.copied = append(up.copied[:0], body...); len(body) > maxCachedMessage {
			r.data, up.copied = up.copied, nil
		} else {
			r.data = up.copied
		}
		up.cloned = nil
		r.message(&up.message)
		return r.err
	case opResult:
		return up.deliverResult(id, body)
	}
	up.edge.mu.RLock()
	ec := up.edge.conns[id]
	up.edge.mu.RUnlock()
	switch {
	case ec == nil:
	case o == opPush || o == opSend:
		if r.delivery(&up.next, ec.lastName); r.err == nil {
			ec.deliver(up, o)
		}
	case o == opAnswer:
		return ec.handleAnswer(up, body)
	case o == opPubrelOut:
		ec.sendPubrel(up, uint16(r.number()))
	case o == opPace:
		ec.pace(time.Duration(r.number()), int(r.number()))
	case o == opDisconnect:
		var why message.Refusal
		r.err = json.Unmarshal(body, &why)
		up.out.Flush()
		ec.Disconnect(&why)
	case o == opClosed:
		ec.closeStored()
	default:
		return errFrame
	}
	return r.err
}
