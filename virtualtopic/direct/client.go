package direct

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/bufconn"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/wait"
)

// Options are the settings of a Client. All may be left out.
type Options struct {
	// ClientID is the name by which rules, such as a split's weights, know the service. The default is random.
	ClientID string
	// Username and Password win over a login in the URL.
	Username, Password string
	// TLS is for an mqtts or wss broker. Peers always use TLS, with keys of their own.
	TLS *tls.Config
	// Listen is the host:port for peers, opened by the first Subscribe. The default is a free
	// port at the local address of the connection to the broker.
	Listen string
	// Advertise is the host:port that peers are told, where that is not the one listened on.
	// The broker refuses a host other than the one that it sees, unless its config allows that.
	Advertise string
	// Log is told when the broker or a peer is lost and found again.
	Log *slog.Logger
}

// A Message is a topic with its payload.
type Message struct {
	// Topic is the name that this subscriber knows the topic by.
	Topic string
	// Payload is the handler's to keep.
	Payload []byte
	// QoS and Retain are those of MQTT. A message that came directly has neither.
	QoS    byte
	Retain bool
	// Direct is set if the message came straight from its publisher.
	Direct bool
}

// Errors that callers can tell apart with errors.Is.
var (
	ErrClosed = errors.New("the client is closed")
	// ErrNoBroker means that something needed the broker while it was down or not answering.
	// From Publish, the peers of a cached route have had the message all the same.
	ErrNoBroker = errors.New("the broker cannot be reached")
	// ErrNotAuthorized means that the ACL does not allow it.
	ErrNotAuthorized = errors.New("not authorized")
)

const (
	// stallTimeout is how long a peer or the broker may take before a message goes another way.
	stallTimeout = bufconn.StallTimeout
	// handBackTimeout is how long Close waits for the broker to end its subscriptions, and again for publishers to take
	// their messages back. Cutting either short loses messages, so it outlasts the pauses of a loaded machine.
	handBackTimeout = 4 * time.Second
	// maxUnwritten is how much may be unwritten on a connection before senders wait.
	maxUnwritten = 1 << 20
	// connectTimeout covers a login that waits behind others.
	connectTimeout = 12 * time.Second
	minBackoff     = 50 * time.Millisecond
	maxBackoff     = 500 * time.Millisecond
	// rejoinGrace is how long the old routes serve after a reconnect. The subscribers have to
	// come back too, and a route that was asked for before they do would leave them out.
	rejoinGrace = 3 * maxBackoff
)

// A Client is one service's connection to the broker and to its peers. It is safe for use by
// several goroutines, and reconnects by itself.
type Client struct {
	options  Options
	server   endpoint.Endpoint
	identity identity
	log      *slog.Logger

	session     atomic.Pointer[session] // nil while there is no broker
	routes      routes
	links       links
	handlers    handlers
	brokerQueue brokerQueue
	listener    listener

	subscribing    chan struct{} // a lock for subscribing, unsubscribing and resubscribing
	addressRefused atomic.Bool

	// ctx is cancelled once Close has disconnected from the peers and the broker.
	ctx     context.Context
	cancel  context.CancelFunc
	closed  atomic.Bool
	workers sync.WaitGroup
}

// Dial connects to a broker at an mqtt, mqtts, ws or wss URL. ctx bounds only the first connection.
func Dial(ctx context.Context, brokerURL string, options Options) (*Client, error) {
	server, err := endpoint.Parse(brokerURL)
	if err != nil {
		return nil, err
	}
	if server.TLS = options.TLS; options.Username != "" {
		server.Login = url.UserPassword(options.Username, options.Password)
	}
	options.ClientID = cmp.Or(options.ClientID, "direct-"+rand.Text()[:16])
	c := &Client{options: options, server: server, log: cmp.Or(options.Log, slog.New(slog.DiscardHandler))}
	if c.identity, err = newIdentity(); err != nil {
		return nil, err
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.routes = routes{client: c, byName: map[string]*cachedRoute{}, credits: map[string]map[string]int64{}}
	c.links = links{client: c, byPeer: map[peerKey]*link{}}
	c.listener = listener{client: c, issuers: map[string]*issuer{}, conns: map[*peerConn]struct{}{}, byKey: map[string]int{}}
	c.brokerQueue.arrived, c.subscribing = make(chan struct{}, 1), make(chan struct{}, 1)
	c.handlers.running, c.handlers.stopped = make(chan struct{}, 1), make(chan struct{})

	s, err := c.connect(ctx)
	if err != nil {
		c.cancel()
		c.workers.Wait()
		return nil, err
	}
	c.workers.Go(func() { c.stayConnected(s) })
	c.workers.Go(c.listener.sendHeartbeats)
	go c.brokerQueue.dispatch(c) // it runs handlers, which Close may be called from
	return c, nil
}

// connect opens a session, registers, and subscribes to all that has a handler.
func (c *Client) connect(ctx context.Context) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	s, err := c.openSession(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", c.server, err)
	}
	err = c.changeSubscriptions(ctx, func(*session) error {
		err := cmp.Or(s.subscribe(ctx, replyTopic, 0, 0), s.subscribe(ctx, noticeTopic, 0, 0))
		if err == nil {
			err = c.renew(ctx, s, nil)
		}
		if err != nil {
			return fmt.Errorf("register with %s (is it a vtmq broker?): %w", c.server, err)
		}
		for _, h := range c.handlers.list() {
			if err := s.subscribe(ctx, h.rawFilter, 1, int(h.ID)); errors.Is(err, ErrNoBroker) || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			} else if err != nil {
				c.log.Warn("a subscription was refused after reconnecting", "filter", h.rawFilter, "error", err)
			}
		}
		c.session.Store(s)
		return nil
	})
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (c *Client) stayConnected(s *session) {
	for {
		c.keepLease(s)
		c.session.Store(nil)
		if s.close(); c.closed.Load() {
			return
		}
		c.log.Warn("lost the broker; cached routes serve until their lease ends", "cause", s.cause)
		backoff := minBackoff
		if errors.Is(s.cause, errTakenOver) {
			backoff = connectTimeout // otherwise two services with one ID would take each other over at full speed
		}
		for s = nil; s == nil; backoff = min(2*backoff, maxBackoff) {
			if !wait.Sleep(c.ctx, backoff, nil) {
				return
			}
			s, _ = c.connect(c.ctx) // even a refusal can be temporary, as when the broker is stopping
		}
		c.log.Info("reached the broker again")
		current := s
		time.AfterFunc(rejoinGrace, func() { c.routes.refreshOlderThan(current) })
	}
}

// Close sends what is buffered, lets publishers take back what they had sent here, and disconnects.
// It waits some seconds for a broker or peer that does not answer. A handler that is running may finish after it.
func (c *Client) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	s := c.session.Load()
	// The broker is told first, so that what peers take back goes to another member of the group.
	if s != nil {
		soon, cancel := context.WithTimeout(c.ctx, handBackTimeout)
		for _, h := range c.handlers.list() {
			if s.unsubscribe(soon, h.rawFilter) != nil {
				break
			}
		}
		cancel()
	}
	// The handlers get a moment for what has arrived, and the rest is given back.
	c.listener.close()
	waitAtMost(&c.listener.open, stallTimeout)
	c.brokerQueue.awaitEmpty()
	close(c.handlers.stopped)
	waitAtMost(&c.listener.open, handBackTimeout)
	c.links.close()
	if s != nil {
		c.reportAll(s)
		s.disconnect()
	}
	c.cancel()
	c.workers.Wait()
	return nil
}
