package direct

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// redialEvery is how often an unreachable peer is tried again. Messages do not wait for that.
	redialEvery = time.Second
	dialTimeout = 5 * time.Second
	// maxIdle is how long a link stays open with no message.
	maxIdle = 10 * time.Minute
	// A subscriber gives a sign of life every beatEvery. A socket goes on taking messages long
	// after the path is cut, so once it has been silent for maxQuiet they go through the broker.
	beatEvery = time.Second
	maxQuiet  = 3 * beatEvery
)

// links are a publisher's connections to its peers.
type links struct {
	client *Client

	mu     sync.Mutex
	byPeer map[peerKey]*link
	closed bool
	open   sync.WaitGroup
}

type peerKey struct{ address, key string }

// A link is one attempt to reach a peer, and the connection if it succeeds.
type link struct {
	begun time.Time
	// retry is set if the attempt before failed, so that messages do not wait for this one.
	retry   bool
	settled chan struct{} // closed once it is up, or has failed
	up      atomic.Bool
	over    atomic.Bool
	orderly atomic.Bool // it was not the peer's fault that it ended
	used    atomic.Bool
	heard   atomic.Int64 // when the last frame came, as the time since begun
	idle    time.Time    // guarded by the lock of links

	// These are set before up.
	conn   *tls.Conn
	out    *spool
	sealer *sealer

	mu         sync.Mutex // held while writing
	shown      *pass
	slots      map[*target]int
	owners     []*target // by slot
	grantBytes int
	frames     []byte
}

// to returns the link for a target, which it starts to dial if there is none.
func (ls *links) to(t *target) *link {
	if l := t.link.Load(); l != nil && !l.over.Load() {
		return l
	}
	key := peerKey{t.Address, string(t.Key)}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byPeer[key]
	if l == nil || l.over.Load() && (l.orderly.Load() || time.Since(l.begun) > redialEvery) {
		l = &link{begun: time.Now(), idle: time.Now(), retry: l != nil && !l.orderly.Load(), settled: make(chan struct{}), slots: map[*target]int{}}
		if ls.byPeer == nil {
			ls.byPeer = map[peerKey]*link{}
		}
		if ls.byPeer[key] = l; ls.closed {
			l.over.Store(true)
			close(l.settled)
		} else {
			ls.open.Go(func() { ls.run(l, t) })
		}
	}
	t.link.Store(l)
	return l
}

func (ls *links) run(l *link, t *target) {
	c := ls.client
	in, err := c.dial(l, t)
	if err != nil {
		if l.over.Store(true); !l.retry {
			c.log.Warn("cannot reach a peer, so its messages go through the broker", "peer", t.Client, "address", t.Address, "error", err)
		}
		close(l.settled)
		return
	}
	defer l.out.Close()
	defer context.AfterFunc(c.life, func() { l.out.Close() })()
	l.sealer = newSealer()
	l.heard.Store(int64(time.Since(l.begun)))
	l.up.Store(true)
	close(l.settled)
	defer l.retire()
	for {
		_ = l.out.SetReadDeadline(time.Now().Add(keepalive)) // reading reports a closed socket
		f, err := readFrame(in, l.maxPayload())
		l.heard.Store(int64(time.Since(l.begun)))
		switch {
		case err != nil:
			return
		case f.kind == goodbyeFrame:
			l.retire()
		case f.kind == bounceFrame && l.sealer.takeBack(f):
			c.bounced(l.owner(f.slot), f.body)
		case f.kind != welcomeFrame:
			c.log.Warn("a peer has broken the protocol, so its link is closed", "peer", t.Client)
			return
		}
	}
}

// dial returns once the peer has accepted this client's pass.
func (c *Client) dial(l *link, t *target) (*bufio.Reader, error) {
	ctx, cancel := context.WithTimeout(c.life, dialTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", t.Address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	l.out, l.shown = newSpool(conn), t.session.pass.Load()
	l.conn = tls.Client(l.out, c.identity.dialing(t.Key))
	in := bufio.NewReader(l.conn)
	var f frame
	if _, err = l.conn.Write(appendFrame(nil, frame{kind: passFrame, body: l.shown.signed})); err == nil {
		f, err = readFrame(in, 0)
	}
	if err == nil && f.kind != welcomeFrame {
		err = errors.New("the peer is closing")
	}
	if err != nil {
		conn.Close()
	}
	return in, err
}

func (l *link) maxPayload() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.shown.maxPayload
}

func (l *link) owner(slot int) *target {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.owners[slot]
}

// retire sends no more. The peer then closes its side, after any messages that it gives back.
func (l *link) retire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.retireLocked()
}

func (l *link) retireLocked() {
	if l.over.Store(true); l.up.Swap(false) {
		_ = l.conn.CloseWrite() // if that fails, so does the reader
	}
}

// ready reports whether the link can take a message, and waits for that within reason.
func (l *link) ready(ctx context.Context) bool {
	if !l.up.Load() && !l.retry {
		select {
		case <-l.settled:
		case <-time.After(patience - time.Since(l.begun)):
		case <-ctx.Done():
		}
	}
	return l.up.Load() && time.Since(l.begun)-time.Duration(l.heard.Load()) < maxQuiet && l.out.await(ctx, spoolBytes) == nil
}

// send reports whether the message is on its way.
func (l *link) send(ctx context.Context, current *pass, t *target, payload []byte) bool {
	if !l.ready(ctx) {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	slot, placed := l.slots[t]
	if !placed && (len(l.owners) == maxSlots || l.grantBytes+len(t.Grant) > maxGrantBytes) {
		l.orderly.Store(true)
		l.retireLocked()
	}
	if !l.up.Load() {
		return false
	}
	frames := l.frames[:0]
	// With new grants too, since a peer ignores a pass until it has met a restarted broker itself.
	if l.shown != current || !placed {
		l.shown, frames = current, appendFrame(frames, frame{kind: passFrame, body: current.signed})
	}
	if !placed {
		slot, l.slots[t] = len(l.owners), len(l.owners)
		l.owners, l.grantBytes = append(l.owners, t), l.grantBytes+len(t.Grant)
		frames = appendFrame(frames, frame{kind: grantFrame, slot: slot, body: t.Grant})
	}
	frames = appendFrame(frames, frame{messageFrame, slot, l.sealer.seal(slot, payload), payload})
	if cap(frames) <= spoolStep {
		l.frames = frames
	}
	if _, err := l.conn.Write(frames); err != nil {
		l.retireLocked()
		return false
	}
	l.used.Store(true)
	t.sent.Add(1)
	return true
}

// sweep closes idle links, and forgets those that have ended.
func (ls *links) sweep() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for key, l := range ls.byPeer {
		if l.used.Swap(false) {
			l.idle = time.Now()
		} else if time.Since(l.idle) > maxIdle {
			l.retire()
			delete(ls.byPeer, key)
		}
	}
}

// close waits a moment for the peers to have read all that was sent.
func (ls *links) close() {
	ls.mu.Lock()
	ls.closed = true
	for _, l := range ls.byPeer {
		l.retire()
	}
	ls.mu.Unlock()
	waitAtMost(&ls.open, 2*patience)
}

func waitAtMost(group *sync.WaitGroup, limit time.Duration) {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(limit):
	}
}
