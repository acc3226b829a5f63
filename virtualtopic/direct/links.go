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

	"github.com/vtmq/vtmq/internal/bufconn"
	"github.com/vtmq/vtmq/internal/wait"
)

const (
	// redialEvery is how often an unreachable peer is tried again. Messages do not wait for that.
	redialEvery = time.Second
	dialTimeout = 5 * time.Second
	// maxIdle is how long a link stays open with no message.
	maxIdle = 10 * time.Minute
	// A subscriber sends a heartbeat every heartbeatEvery. A socket goes on taking messages long after the
	// path is cut, so once the subscriber has been silent for maxQuiet, messages go through the broker.
	heartbeatEvery = time.Second
	maxQuiet       = 3 * heartbeatEvery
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
	retry        bool
	dialed       chan struct{} // closed once it is up, or has failed
	up           atomic.Bool
	ended        atomic.Bool
	endedCleanly atomic.Bool // it was not the peer's fault that it ended
	used         atomic.Bool
	heard        atomic.Int64 // when the last frame came, as the time since begun
	idle         time.Time    // guarded by the lock of links

	// These are set before up.
	conn   *tls.Conn
	out    *bufconn.Conn
	sealer *sealer

	mu         sync.Mutex // held while writing
	sentLease  *lease
	slots      map[*target]int
	targets    []*target // by slot
	grantBytes int
	frames     []byte
}

// to returns the link for a target, which it starts to dial if there is none.
func (ls *links) to(t *target) *link {
	if l := t.link.Load(); l != nil && !l.ended.Load() {
		return l
	}
	key := peerKey{t.Address, string(t.Key)}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byPeer[key]
	if l == nil || l.ended.Load() && (l.endedCleanly.Load() || time.Since(l.begun) > redialEvery) {
		l = &link{begun: time.Now(), idle: time.Now(), retry: l != nil && !l.endedCleanly.Load(), dialed: make(chan struct{}), slots: map[*target]int{}}
		if ls.byPeer[key] = l; ls.closed {
			l.ended.Store(true)
			close(l.dialed)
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
		if l.ended.Store(true); !l.retry {
			c.log.Warn("cannot reach a peer, so its messages go through the broker", "peer", t.Client, "address", t.Address, "error", err)
		}
		close(l.dialed)
		return
	}
	defer l.out.Close()
	defer context.AfterFunc(c.ctx, func() { l.out.Close() })()
	l.sealer = newSealer()
	l.heard.Store(int64(time.Since(l.begun)))
	l.up.Store(true)
	close(l.dialed)
	defer l.closeWrite()
	for {
		_ = l.out.SetReadDeadline(time.Now().Add(keepalive)) // reading reports a closed socket
		f, err := readFrame(in, l.maxPayload())
		l.heard.Store(int64(time.Since(l.begun)))
		switch {
		case err != nil:
			return
		case f.kind == closeFrame:
			l.closeWrite()
		case f.kind == returnFrame && l.sealer.verifyReturned(f):
			c.relayReturned(l.targetAt(f.slot), f.body)
		case f.kind != heartbeatFrame:
			c.log.Warn("a peer has broken the protocol, so its link is closed", "peer", t.Client)
			return
		}
	}
}

// dial returns once the peer has accepted this client's pass.
func (c *Client) dial(l *link, t *target) (*bufio.Reader, error) {
	ctx, cancel := context.WithTimeout(c.ctx, dialTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", t.Address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	l.out, l.sentLease = bufconn.New(conn), t.session.lease.Load()
	l.conn = tls.Client(l.out, c.identity.dialing(t.Key))
	in := bufio.NewReader(l.conn)
	var f frame
	if _, err = l.conn.Write(appendFrame(nil, frame{kind: passFrame, body: l.sentLease.signedPass})); err == nil {
		f, err = readFrame(in, 0)
	}
	if err == nil && f.kind != heartbeatFrame {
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
	return l.sentLease.maxPayload
}

func (l *link) targetAt(slot int) *target {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.targets[slot]
}

// closeWrite stops sending. The peer then closes its side, after any messages that it returns.
func (l *link) closeWrite() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closeWriteLocked()
}

func (l *link) closeWriteLocked() {
	if l.ended.Store(true); l.up.Swap(false) {
		_ = l.conn.CloseWrite() // if that fails, so does the reader
	}
}

// ready reports whether the link can take a message, and waits for that within reason.
func (l *link) ready(ctx context.Context) bool {
	if !l.up.Load() && !l.retry {
		wait.Sleep(ctx, stallTimeout-time.Since(l.begun), l.dialed)
	}
	return l.up.Load() && time.Since(l.begun)-time.Duration(l.heard.Load()) < maxQuiet && l.out.Await(ctx, maxUnwritten) == nil
}

// send reports whether the message is on its way.
func (l *link) send(ctx context.Context, current *lease, t *target, payload []byte) bool {
	if !l.ready(ctx) {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	slot, placed := l.slots[t]
	if !placed && (len(l.targets) == maxSlots || l.grantBytes+len(t.Grant) > maxGrantBytes) {
		l.endedCleanly.Store(true)
		l.closeWriteLocked()
	}
	if !l.up.Load() {
		return false
	}
	frames := l.frames[:0]
	// The pass also goes before each new grant, since a peer ignores the pass of a restarted broker until it
	// has registered with that broker itself.
	if l.sentLease != current || !placed {
		l.sentLease, frames = current, appendFrame(frames, frame{kind: passFrame, body: current.signedPass})
	}
	if !placed {
		slot, l.slots[t] = len(l.targets), len(l.targets)
		l.targets, l.grantBytes = append(l.targets, t), l.grantBytes+len(t.Grant)
		frames = appendFrame(frames, frame{kind: grantFrame, slot: slot, body: t.Grant})
	}
	frames = appendFrame(frames, frame{messageFrame, slot, l.sealer.seal(slot, payload), payload})
	if cap(frames) <= 64<<10 {
		l.frames = frames
	}
	if _, err := l.conn.Write(frames); err != nil {
		l.closeWriteLocked()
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
			l.closeWrite()
			delete(ls.byPeer, key)
		}
	}
}

// close waits a moment for the peers to have read all that was sent.
func (ls *links) close() {
	ls.mu.Lock()
	ls.closed = true
	for _, l := range ls.byPeer {
		l.closeWrite()
	}
	ls.mu.Unlock()
	waitAtMost(&ls.open, 2*stallTimeout)
}

func waitAtMost(group *sync.WaitGroup, limit time.Duration) {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	wait.For(done, limit)
}
