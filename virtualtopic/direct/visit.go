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

// A visit is one publisher's connection to a subscriber. Its goroutine owns it.
type visit struct {
	listener *listener
	out      *spool
	conn     *tls.Conn
	key      []byte // the publisher's

	passes     map[*issuer]*shownPass
	grants     []heldGrant // by slot
	grantBytes int

	// handling is set while it is in a handler. That may be the caller of Close, so the visit then
	// outlasts the client by a moment, to give back what it has not read.
	handlingMu sync.Mutex // guards handling and outlasted
	handling   bool
	outlasted  bool
}

// A shownPass is the latest pass from one issuer.
type shownPass struct {
	route.Pass
	issuer  *issuer
	expires time.Time
	// floorBefore holds until the new Floor has had its grace.
	floorBefore uint64
	raised      time.Time
}

type heldGrant struct {
	route.Grant
	pass *shownPass // nil if the grant is not one to trust
}

func (l *listener) newVisit(conn net.Conn) *visit {
	out := newSpool(conn)
	return &visit{listener: l, out: out, conn: tls.Server(out, l.client.identity.config()), passes: map[*issuer]*shownPass{}}
}

func (v *visit) write(f frame) {
	_, _ = v.conn.Write(appendFrame(nil, f)) // if that fails, so does the reader
}

func (v *visit) serve() {
	c := v.listener.client
	defer v.out.Close()
	defer context.AfterFunc(c.life, func() {
		// This can run late, when a handler that called Close has returned, and what follows is being given back.
		v.handlingMu.Lock()
		defer v.handlingMu.Unlock()
		if !v.handling && !v.outlasted {
			v.out.Close()
		}
	})()
	in := bufio.NewReader(v.conn)
	maxPayload, err := v.admit(in)
	if err == nil {
		defer v.leave()
	}
	for err == nil {
		var f frame
		if f, err = readFrame(in, maxPayload); err == nil {
			err = v.take(f)
		}
	}
	if errors.Is(err, io.EOF) {
		_ = v.out.await(context.Background(), 0) // for the messages that were given back
	} else {
		c.log.Debug("a peer's connection has ended", "address", v.out.RemoteAddr(), "error", err)
	}
}

// admit lets in only a publisher with a valid pass for the key that it has proved to hold.
func (v *visit) admit(in *bufio.Reader) (maxPayload int, err error) {
	l := v.listener
	_ = v.out.SetReadDeadline(time.Now().Add(dialTimeout)) // reading reports a closed socket
	f, err := readFrame(in, 0)
	if err == nil {
		if v.key = keyOf(v.conn.ConnectionState()); f.kind != passFrame || !v.show(f.body) {
			err = errors.New("it has no valid pass")
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.strangers = slices.DeleteFunc(l.strangers, func(other *visit) bool { return other == v })
	switch {
	case err != nil:
		return 0, err
	case l.closed || len(l.visits) >= maxVisitors || l.byKey[string(v.key)] >= maxVisits:
		return 0, errors.New("there is no room for it")
	}
	l.visits[v] = struct{}{}
	l.byKey[string(v.key)]++
	v.write(frame{kind: welcomeFrame})
	return l.maxPayload, v.out.SetReadDeadline(time.Time{})
}

func (v *visit) leave() {
	l := v.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.visits, v)
	if l.byKey[string(v.key)]--; l.byKey[string(v.key)] == 0 {
		delete(l.byKey, string(v.key))
	}
}

// issuerOf returns nil for a paper from a broker that this subscriber has not met.
func (v *visit) issuerOf(signed []byte) (from *issuer, started time.Time) {
	v.listener.mu.RLock()
	defer v.listener.mu.RUnlock()
	if from = v.listener.issuers[route.IssuerOf(signed)]; from != nil {
		started = from.started
	}
	return from, started
}

// show takes a pass, and reports whether it is valid.
func (v *visit) show(signed []byte) bool {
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
		v.passes[from] = &shownPass{Pass: pass, issuer: from, expires: expires}
	case pass.Expires >= shown.Expires && pass.Floor >= shown.Floor:
		if pass.Floor > shown.Floor {
			shown.floorBefore, shown.raised = shown.Floor, time.Now()
		}
		shown.Pass, shown.expires = pass, expires
	}
	return true
}

func (v *visit) take(f frame) error {
	switch {
	case f.kind == passFrame:
		v.show(f.body)
	case f.kind == grantFrame && f.slot == len(v.grants) && v.grantBytes+len(f.body) <= maxGrantBytes:
		v.grants, v.grantBytes = append(v.grants, v.check(f.body)), v.grantBytes+len(f.body)
	case f.kind == messageFrame && f.slot < len(v.grants):
		if g := &v.grants[f.slot]; v.holds(g) && v.handle(g, f.body) {
			break
		}
		if f.kind = bounceFrame; v.out.await(context.Background(), spoolBytes) == nil {
			v.write(f)
		}
	default:
		return errors.New("it has sent a frame out of turn")
	}
	return nil
}

func (v *visit) handle(g *heldGrant, payload []byte) (handled bool) {
	c := v.listener.client
	v.handlingMu.Lock()
	v.handling = true
	v.handlingMu.Unlock()
	handled = c.handlers.call(Message{Payload: payload, Direct: true}, g.Copies...)
	v.handlingMu.Lock()
	defer v.handlingMu.Unlock()
	if v.handling = false; !v.outlasted && c.life.Err() != nil {
		v.outlasted = true
		time.AfterFunc(2*patience, func() { v.out.Close() })
	}
	return handled
}

func (v *visit) check(signed []byte) heldGrant {
	from, _ := v.issuerOf(signed)
	if v.passes[from] == nil {
		return heldGrant{}
	}
	grant, err := route.Verify[route.Grant](signed)
	if err != nil || !bytes.Equal(grant.From, v.key) || !bytes.Equal(grant.To, v.listener.client.identity.key) {
		return heldGrant{}
	}
	grant.From, grant.To = nil, nil
	return heldGrant{grant, v.passes[from]}
}

// holds reports whether a grant is good for a message now.
func (v *visit) holds(g *heldGrant) bool {
	p, now := g.pass, time.Now()
	if p == nil || now.After(p.expires) || g.Number < p.floorBefore || g.Number < p.Floor && now.Sub(p.raised) > withdrawGrace {
		return false
	}
	v.listener.mu.RLock()
	defer v.listener.mu.RUnlock()
	return g.Number >= p.issuer.floor && g.Number >= p.issuer.floors[p.Client].floor
}
