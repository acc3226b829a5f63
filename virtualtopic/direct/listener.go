package direct

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/wait"
)

const (
	// maxUnauthenticated is how many connections may be waiting to show a pass. Past it the oldest is closed.
	maxUnauthenticated = 256
	// maxPeerConns is the most connections from publishers, and maxConnsPerPeer the most from any one of them.
	maxPeerConns    = 16_384
	maxConnsPerPeer = 4
	// withdrawGrace lets honest publishers fetch new grants before their old ones fail.
	withdrawGrace = stallTimeout / 2
)

// A listener is a subscriber's port for peers, and what it trusts.
type listener struct {
	client *Client

	mu              sync.RWMutex
	socket          net.Listener
	advertised      string
	closed          bool
	issuers         map[string]*issuer // by public key
	maxPayload      int
	unauthenticated []*peerConn // oldest first
	conns           map[*peerConn]struct{}
	byKey           map[string]int // how many connections each publisher has
	open            sync.WaitGroup
}

// An issuer is one run of the broker. The listener's lock guards it.
type issuer struct {
	started     time.Time // by this process's clock
	heard       time.Time
	lease       time.Duration // the longest that it has given
	minGrant    uint64
	withdrawals map[string]withdrawal // by publisher
}

type withdrawal struct {
	minGrant uint64
	at       time.Time
}

func (l *listener) address() string {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.advertised
}

// listen opens the port unless it is open, and reports whether it did.
func (l *listener) listen(s *session) (opened bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.socket != nil || l.closed {
		return false, nil
	}
	options := l.client.options
	ownHost, _, _ := net.SplitHostPort(s.conn.Socket.LocalAddr().String())
	socket, err := net.Listen("tcp", cmp.Or(options.Listen, net.JoinHostPort(ownHost, "0")))
	if err != nil {
		return false, fmt.Errorf("listen for peers: %w", err)
	}
	bound := socket.Addr().(*net.TCPAddr)
	if l.advertised = bound.String(); bound.IP.IsUnspecified() {
		l.advertised = net.JoinHostPort(ownHost, fmt.Sprint(bound.Port))
	}
	l.socket, l.advertised = socket, cmp.Or(options.Advertise, l.advertised)
	l.client.workers.Go(func() { l.accept(socket) })
	return true, nil
}

// unlisten undoes a listen whose address the broker has refused.
func (l *listener) unlisten() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.socket.Close()
	l.socket, l.advertised = nil, ""
}

func (l *listener) accept(socket net.Listener) {
	for {
		conn, err := socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(minBackoff) // as when descriptors have run out
			continue
		}
		pc := l.newPeerConn(conn)
		l.mu.Lock()
		if len(l.unauthenticated) == maxUnauthenticated {
			l.unauthenticated[0].out.Close()
			l.unauthenticated = l.unauthenticated[1:]
		}
		if l.unauthenticated = append(l.unauthenticated, pc); l.closed {
			conn.Close()
		} else {
			l.open.Go(pc.serve)
		}
		l.mu.Unlock()
	}
}

// sendHeartbeats sends each publisher a heartbeat, whatever the handlers are doing, until the client ends.
func (l *listener) sendHeartbeats() {
	for wait.Sleep(l.client.ctx, heartbeatEvery, nil) {
		l.mu.RLock()
		conns := slices.Collect(maps.Keys(l.conns))
		l.mu.RUnlock()
		for _, pc := range conns {
			pc.write(frame{kind: heartbeatFrame})
		}
	}
}

// trust records the broker's signing key and clock. The key of an earlier run stays trusted for as long as its
// leases can last.
func (l *listener) trust(r *route.Registration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, key := time.Now(), string(r.Issuer)
	started := now.Add(-time.Duration(r.Now) * time.Millisecond)
	if l.issuers[key] == nil {
		l.issuers[key] = &issuer{started: started, withdrawals: map[string]withdrawal{}}
	}
	current := l.issuers[key]
	current.started, current.heard, l.maxPayload = started, now, r.MaxPayload
	if current.lease = max(current.lease, time.Duration(r.Lease)*time.Millisecond); r.MinGrant > current.minGrant {
		l.withdraw(key, route.Notice{MinGrant: r.MinGrant})
	}
	// After two leases, the publisher's own pass has the MinGrant of a withdrawal.
	maps.DeleteFunc(current.withdrawals, func(_ string, w withdrawal) bool { return now.Sub(w.at) > 2*current.lease })
	maps.DeleteFunc(l.issuers, func(_ string, other *issuer) bool { return now.Sub(other.heard) > 2*other.lease })
}

func (l *listener) withdraw(issuerKey string, notice route.Notice) {
	time.AfterFunc(withdrawGrace, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		switch from := l.issuers[issuerKey]; {
		case from == nil:
		case notice.Publisher == "":
			from.minGrant = max(from.minGrant, notice.MinGrant)
		default:
			from.withdrawals[notice.Publisher] = withdrawal{max(from.withdrawals[notice.Publisher].minGrant, notice.MinGrant), time.Now()}
		}
	})
}

// close asks the publishers to stop. Each connection ends once all that its publisher had sent has been read.
func (l *listener) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed = true; l.socket != nil {
		l.socket.Close()
	}
	for _, pc := range l.unauthenticated {
		pc.out.Close()
	}
	for pc := range l.conns {
		pc.write(frame{kind: closeFrame})
	}
}
