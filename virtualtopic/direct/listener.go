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
)

const (
	// maxStrangers is how many connections may be waiting to show a pass. Past it the oldest is closed.
	maxStrangers = 256
	// maxVisitors is how many publishers may be connected, and maxVisits how often each.
	maxVisitors = 16_384
	maxVisits   = 4
	// withdrawGrace lets honest publishers fetch new grants before their old ones fail.
	withdrawGrace = patience / 2
)

// A listener is a subscriber's port for peers, and what it trusts.
type listener struct {
	client *Client

	mu         sync.RWMutex
	socket     net.Listener
	advertised string
	closed     bool
	issuers    map[string]*issuer // by public key
	maxPayload int
	strangers  []*visit // oldest first
	visits     map[*visit]struct{}
	byKey      map[string]int // how many visits each publisher has
	open       sync.WaitGroup
}

// An issuer is one run of the broker. The listener's lock guards it.
type issuer struct {
	started time.Time // by this process's clock
	heard   time.Time
	lease   time.Duration // the longest that it has given
	floor   uint64
	floors  map[string]withdrawal // by publisher
}

type withdrawal struct {
	floor uint64
	at    time.Time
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
	ownHost, _, _ := net.SplitHostPort(s.out.LocalAddr().String())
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
		v := l.newVisit(conn)
		l.mu.Lock()
		if len(l.strangers) == maxStrangers {
			l.strangers[0].out.Close()
			l.strangers = l.strangers[1:]
		}
		if l.strangers = append(l.strangers, v); l.closed {
			conn.Close()
		} else {
			l.open.Go(v.serve)
		}
		l.mu.Unlock()
	}
}

// beat gives each publisher a sign of life, whatever the handlers are doing, until the client ends.
func (l *listener) beat() {
	for ticks := time.Tick(beatEvery); ; {
		select {
		case <-ticks:
		case <-l.client.life.Done():
			return
		}
		l.mu.RLock()
		visits := slices.Collect(maps.Keys(l.visits))
		l.mu.RUnlock()
		for _, v := range visits {
			v.write(frame{kind: welcomeFrame})
		}
	}
}

// trust takes note of the broker's key and clock. An earlier run's key holds while its leases can.
func (l *listener) trust(r *route.Registration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.issuers == nil {
		l.issuers, l.visits, l.byKey = map[string]*issuer{}, map[*visit]struct{}{}, map[string]int{}
	}
	now, key := time.Now(), string(r.Issuer)
	started := now.Add(-time.Duration(r.Now) * time.Millisecond)
	if l.issuers[key] == nil {
		l.issuers[key] = &issuer{started: started, floors: map[string]withdrawal{}}
	}
	current := l.issuers[key]
	current.started, current.heard, l.maxPayload = started, now, r.MaxPayload
	if current.lease = max(current.lease, time.Duration(r.Lease)*time.Millisecond); r.Floor > current.floor {
		l.withdraw(key, route.Notice{Floor: r.Floor})
	}
	for publisher, w := range current.floors {
		if now.Sub(w.at) > 2*current.lease { // its new passes carry the floor
			delete(current.floors, publisher)
		}
	}
	for key, other := range l.issuers {
		if now.Sub(other.heard) > 2*other.lease {
			delete(l.issuers, key)
		}
	}
}

func (l *listener) withdraw(issuerKey string, notice route.Notice) {
	time.AfterFunc(withdrawGrace, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		switch from := l.issuers[issuerKey]; {
		case from == nil:
		case notice.Publisher == "":
			from.floor = max(from.floor, notice.Floor)
		default:
			from.floors[notice.Publisher] = withdrawal{max(from.floors[notice.Publisher].floor, notice.Floor), time.Now()}
		}
	})
}

// close asks the publishers to stop. Each visit ends with what its publisher had sent by then.
func (l *listener) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed = true; l.socket != nil {
		l.socket.Close()
	}
	for _, v := range l.strangers {
		v.out.Close()
	}
	for v := range l.visits {
		v.write(frame{kind: goodbyeFrame})
	}
}
