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

	"github.com/vtmq/vtmq/internal/route"
)

// A peerConn is one publisher's connection to a subscriber. Its goroutine owns it.
type peerConn struct {
	listener *listener
	out      *bufferedConn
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
	out := newBufferedConn(conn)
	return &peerConn{listener: l, out: out, conn: tls.Server(out, l.client.identity.config()), passes: map[*issuer]*verifiedPass{}}
}

func (v *peerConn) write(f frame) {
	_, _ = v.conn.Write(appendFrame(nil, f)) // if that fails, so does the reader
}

func (v *peerConn) serve() {
	c := v.listener.client
	defer v.out.Close()
	defer context.AfterFunc(c.ctx, func() {
		// This can run late, when a handler that called Close has returned, and what follows is being given back.
		v.handlingMu.Lock()
		defer v.handlingMu.Unlock()
		if !v.handling && !v.closingLate {
			v.out.Close()
		}
	})()
	in := bufio.NewReader(v.conn)
	maxPayload, err := v.authenticate(in)
	if err == nil {
		defer v.unregister()
	}
	for err == nil {
		var f frame
		if f, err = readFrame(in, maxPayload); err == nil {
			err = v.handleFrame(f)
		}
	}
	if errors.Is(err, io.EOF) {
		_ = v.out.await(context.Background(), 0) // for the messages that were given back
	} else {
		c.log.Debug("a peer's connection has ended", "address", v.out.RemoteAddr(), "error", err)
	}
}

// authenticate lets in only a publisher with a valid pass for the key that it has proved to hold.
func (v *peerConn) authenticate(in *bufio.Reader) (maxPayload int, err error) {
	l := v.listener
	_ = v.out.SetReadDeadline(time.Now().Add(dialTimeout)) // reading reports a closed socket
	f, err := readFrame(in, 0)
	if err == nil {
		if v.key = keyOf(v.conn.ConnectionState()); f.kind != passFrame || !v.acceptPass(f.body) {
			err = errors.New("it has no valid pass")
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unauthenticated = slices.DeleteFunc(l.unauthenticated, func(other *peerConn) bool { return other == v })
	switch {
	case err != nil:
		return 0, err
	case l.closed || len(l.conns) >= maxPeerConns || l.byKey[string(v.key)] >= maxConnsPerPeer:
		return 0, errors.New("there is no room for it")
	}
	l.conns[v] = struct{}{}
	l.byKey[string(v.key)]++
	v.write(frame{kind: heartbeatFrame})
	return l.maxPayload, v.out.SetReadDeadline(time.Time{})
}

func (v *peerConn) unregister() {
	l := v.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.conns, v)
	if l.byKey[string(v.key)]--; l.byKey[string(v.key)] == 0 {
		delete(l.byKey, string(v.key))
	}
}

// issuerOf returns nil for a token from a run of the broker that this subscriber has not registered with.
func (v *peerConn) issuerOf(signed []byte) (from *issuer, started time.Time) {
	v.listener.mu.RLock()
	defer v.listener.mu.RUnlock()
	if from = v.listener.issuers[route.IssuerOf(signed)]; from != nil {
		started = from.started
	}
	return from, started
}

// acceptPass verifies a pass and keeps the latest. It reports whether the pass is valid.
func (v *peerConn) acceptPass(signed []byte) bool {
	from, started := v.issuerOf(signed)
	if from == nil {
		return false
	}
	pass, err := route.Verify[route.Pass](signed)
	expires := started.Add(time.Duration(pass.Expires) * time.Millisecond)
	if err != nil || len(v.key) == 0 || !bytes.Equal(pass.Key, v.key) || time.Now().After(expires) {
		return false
	}
	shown := v.passes[from]
	switch {
	case shown == nil:
		v.passes[from] = &verifiedPass{Pass: pass, issuer: from, expires: expires}
	case pass.Expires >= shown.Expires && pass.MinGrant >= shown.MinGrant:
		if pass.MinGrant > shown.MinGrant {
			shown.previousMinGrant, shown.raised = shown.MinGrant, time.Now()
		}
		shown.Pass, shown.expires = pass, expires
	}
	return true
}

func (v *peerConn) handleFrame(f frame) error {
	switch {
	case f.kind == passFrame:
		v.acceptPass(f.body)
	case f.kind == grantFrame && f.slot == len(v.grants) && v.grantBytes+len(f.body) <= maxGrantBytes:
		v.grants, v.grantBytes = append(v.grants, v.verifyGrant(f.body)), v.grantBytes+len(f.body)
	case f.kind == messageFrame && f.slot < len(v.grants):
		if g := &v.grants[f.slot]; v.grantValid(g) && v.handle(g, f.body) {
			break
		}
		if f.kind = returnFrame; v.out.await(context.Background(), maxUnwritten) == nil {
			v.write(f)
		}
	default:
		return errors.New("it has sent a frame out of turn")
	}
	return nil
}

func (v *peerConn) handle(g *verifiedGrant, payload []byte) (handled bool) {
	c := v.listener.client
	v.handlingMu.Lock()
	v.handling = true
	v.handlingMu.Unlock()
	handled = c.handlers.call(Message{Payload: payload, Direct: true}, g.Copies...)
	v.handlingMu.Lock()
	defer v.handlingMu.Unlock()
	if v.handling = false; !v.closingLate && c.ctx.Err() != nil {
		v.closingLate = true
		time.AfterFunc(2*stallTimeout, func() { v.out.Close() })
	}
	return handled
}

func (v *peerConn) verifyGrant(signed []byte) verifiedGrant {
	from, _ := v.issuerOf(signed)
	if v.passes[from] == nil {
		return verifiedGrant{}
	}
	grant, err := route.Verify[route.Grant](signed)
	if err != nil || !bytes.Equal(grant.From, v.key) || !bytes.Equal(grant.To, v.listener.client.identity.key) {
		return verifiedGrant{}
	}
	grant.From, grant.To = nil, nil
	return verifiedGrant{grant, v.passes[from]}
}

// grantValid reports whether a grant is good for a message now.
func (v *peerConn) grantValid(g *verifiedGrant) bool {
	p, now := g.pass, time.Now()
	if p == nil || now.After(p.expires) || g.Number < p.previousMinGrant || g.Number < p.MinGrant && now.Sub(p.raised) > withdrawGrace {
		return false
	}
	v.listener.mu.RLock()
	defer v.listener.mu.RUnlock()
	return g.Number >= p.issuer.minGrant && g.Number >= p.issuer.withdrawals[p.Client].minGrant
}
