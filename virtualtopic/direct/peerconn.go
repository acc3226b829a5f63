package direct

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/bufconn"
	"github.com/vtmq/vtmq/internal/route"
)

// A peerConn is one publisher's connection to a subscriber. Its goroutine owns it.
type peerConn struct {
	listener *listener
	out      *bufconn.Conn
	conn     *tls.Conn
	key      []byte // the publisher's

	passes     map[*issuer]*verifiedPass
	grants     []verifiedGrant // by slot
	grantBytes int

	// handling is set while the goroutine is in a handler. That handler may have called Close. The connection
	// then stays open for a moment after the client has closed, to return the messages that it has not read.
	handlingMu  sync.Mutex // guards handling and closingLate
	handling    bool
	closingLate bool
}

// A verifiedPass is the latest pass from one issuer.
type verifiedPass struct {
	route.Pass
	issuer  *issuer
	expires time.Time
	// previousMinGrant applies until withdrawGrace has passed since the pass's MinGrant was raised.
	previousMinGrant uint64
	raised           time.Time
}

type verifiedGrant struct {
	route.Grant
	pass *verifiedPass // nil if the grant is not one to trust
}

func (l *listener) newPeerConn(conn net.Conn) *peerConn {
	out := bufconn.New(conn)
	return &peerConn{listener: l, out: out, conn: tls.Server(out, l.client.identity.config()), passes: map[*issuer]*verifiedPass{}}
}

func (pc *peerConn) write(f frame) {
	_, _ = pc.conn.Write(appendFrame(nil, f)) // if that fails, so does the reader
}

func (pc *peerConn) serve() {
	c := pc.listener.client
	defer pc.out.Close()
	defer context.AfterFunc(c.ctx, func() {
		// This can run late, when a handler that called Close has returned, and what follows is being given back.
		pc.handlingMu.Lock()
		defer pc.handlingMu.Unlock()
		if !pc.handling && !pc.closingLate {
			pc.out.Close()
		}
	})()
	in := bufio.NewReader(pc.conn)
	maxPayload, err := pc.authenticate(in)
	if err == nil {
		defer pc.unregister()
	}
	for err == nil {
		var f frame
		if f, err = readFrame(in, maxPayload); err == nil {
			err = pc.handleFrame(f)
		}
	}
	if errors.Is(err, io.EOF) {
		_ = pc.out.Await(context.Background(), 0) // for the messages that were given back
	} else {
		c.log.Debug("a peer's connection has ended", "address", pc.out.RemoteAddr(), "error", err)
	}
}

// authenticate lets in only a publisher with a valid pass for the key that it has proved to hold.
func (pc *peerConn) authenticate(in *bufio.Reader) (maxPayload int, err error) {
	l := pc.listener
	_ = pc.out.SetReadDeadline(time.Now().Add(dialTimeout)) // reading reports a closed socket
	f, err := readFrame(in, 0)
	if err == nil {
		if pc.key = keyOf(pc.conn.ConnectionState()); f.kind != passFrame || !pc.acceptPass(f.body) {
			err = errors.New("it has no valid pass")
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unauthenticated = slices.DeleteFunc(l.unauthenticated, func(other *peerConn) bool { return other == pc })
	switch {
	case err != nil:
		return 0, err
	case l.closed || len(l.conns) >= maxPeerConns || l.byKey[string(pc.key)] >= maxConnsPerPeer:
		return 0, errors.New("there is no room for it")
	}
	l.conns[pc] = struct{}{}
	l.byKey[string(pc.key)]++
	pc.write(frame{kind: heartbeatFrame})
	return l.maxPayload, pc.out.SetReadDeadline(time.Time{})
}

func (pc *peerConn) unregister() {
	l := pc.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.conns, pc)
	if l.byKey[string(pc.key)]--; l.byKey[string(pc.key)] == 0 {
		delete(l.byKey, string(pc.key))
	}
}

// issuerOf returns nil for a token from a run of the broker that this subscriber has not registered with.
func (pc *peerConn) issuerOf(signed []byte) (from *issuer, started time.Time) {
	pc.listener.mu.RLock()
	defer pc.listener.mu.RUnlock()
	if from = pc.listener.issuers[route.IssuerOf(signed)]; from != nil {
		started = from.started
	}
	return from, started
}

// acceptPass verifies a pass and keeps the latest. It reports whether the pass is valid.
func (pc *peerConn) acceptPass(signed []byte) bool {
	from, started := pc.issuerOf(signed)
	if from == nil {
		return false
	}
	pass, err := route.Verify[route.Pass](signed)
	expires := started.Add(time.Duration(pass.Expires) * time.Millisecond)
	if err != nil || len(pc.key) == 0 || !bytes.Equal(pass.Key, pc.key) || time.Now().After(expires) {
		return false
	}
	shown := pc.passes[from]
	switch {
	case shown == nil:
		pc.passes[from] = &verifiedPass{Pass: pass, issuer: from, expires: expires}
	case pass.Expires >= shown.Expires && pass.MinGrant >= shown.MinGrant:
		if pass.MinGrant > shown.MinGrant {
			shown.previousMinGrant, shown.raised = shown.MinGrant, time.Now()
		}
		shown.Pass, shown.expires = pass, expires
	}
	return true
}

func (pc *peerConn) handleFrame(f frame) error {
	switch {
	case f.kind == passFrame:
		pc.acceptPass(f.body)
	case f.kind == grantFrame && f.slot == len(pc.grants) && pc.grantBytes+len(f.body) <= maxGrantBytes:
		pc.grants, pc.grantBytes = append(pc.grants, pc.verifyGrant(f.body)), pc.grantBytes+len(f.body)
	case f.kind == messageFrame && f.slot < len(pc.grants):
		if g := &pc.grants[f.slot]; pc.grantValid(g) && pc.handle(g, f.body) {
			break
		}
		if f.kind = returnFrame; pc.out.Await(context.Background(), maxUnwritten) == nil {
			pc.write(f)
		}
	default:
		return errors.New("it has sent a frame out of turn")
	}
	return nil
}

func (pc *peerConn) handle(g *verifiedGrant, payload []byte) (handled bool) {
	c := pc.listener.client
	pc.handlingMu.Lock()
	pc.handling = true
	pc.handlingMu.Unlock()
	handled = c.handlers.call(Message{Payload: payload, Direct: true}, g.Copies...)
	pc.handlingMu.Lock()
	defer pc.handlingMu.Unlock()
	if pc.handling = false; !pc.closingLate && c.ctx.Err() != nil {
		pc.closingLate = true
		time.AfterFunc(2*stallTimeout, func() { pc.out.Close() })
	}
	return handled
}

func (pc *peerConn) verifyGrant(signed []byte) verifiedGrant {
	from, _ := pc.issuerOf(signed)
	if pc.passes[from] == nil {
		return verifiedGrant{}
	}
	grant, err := route.Verify[route.Grant](signed)
	if err != nil || !bytes.Equal(grant.From, pc.key) || !bytes.Equal(grant.To, pc.listener.client.identity.key) {
		return verifiedGrant{}
	}
	grant.From, grant.To = nil, nil
	return verifiedGrant{grant, pc.passes[from]}
}

// grantValid reports whether a grant is good for a message now.
func (pc *peerConn) grantValid(g *verifiedGrant) bool {
	p, now := g.pass, time.Now()
	if p == nil || now.After(p.expires) || g.Number < p.previousMinGrant || g.Number < p.MinGrant && now.Sub(p.raised) > withdrawGrace {
		return false
	}
	pc.listener.mu.RLock()
	defer pc.listener.mu.RUnlock()
	return g.Number >= p.issuer.minGrant && g.Number >= p.issuer.withdrawals[p.Client].minGrant
}
