package broker

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
)

// DirectSettings is the config's direct section.
type DirectSettings struct {
	// Lease is how long cached routes serve without the broker.
	Lease time.Duration
	// Networks and Hosts are where a subscriber may say that it listens, besides its own address.
	Networks []netip.Prefix
	Hosts    []string
}

// A directory is the services: the clients that deliver directly.
type directory struct {
	issuer     ed25519.PrivateKey
	maxPayload int
	count      atomic.Int64
	grants     atomic.Uint64 // the last number given out
	// floor is the number of the oldest grant that holds. It rises when a right may have been withdrawn.
	floor   atomic.Uint64
	floorMu sync.Mutex
	// recheck is set while a review is due for a group's backlog, whose end is not announced.
	recheck atomic.Bool
	// stopping keeps routes as they are while the broker ends its connections one by one.
	stopping atomic.Bool

	mu       sync.Mutex // taken before replayMu; guards these and each service
	settings DirectSettings
	services map[string]*service
	version  uint64 // grows when a service comes or goes
	// told is the version and floor when the routes were last reviewed.
	told           struct{ version, floor uint64 }
	reviews        uint64
	newSubscribers map[*Client]*newSubscriber
}

// A service is one registered connection.
type service struct {
	client  *Client
	key     []byte
	address string // empty until it subscribes
	barred  bool   // the config no longer allows that address
	since   uint64 // the number of its first grant
	// notices counts those about stale routes, and confirmed is how many of them it has acted on.
	notices, confirmed uint64
	heard              time.Time // when it last registered or asked for a route

	planner publisher
	routes  map[string]*watchedRoute
	groups  map[string]int64 // those that it has been given to serve, with the messages that it has reported
	// to and from are its links, by the other side's client ID.
	to, from map[string]*directLink

	remainders remainders // the connection's goroutine owns these
}

// SetDirect puts the config's direct section in force.
func (b *Broker) SetDirect(settings DirectSettings) {
	d := &b.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	d.settings = settings
	for _, s := range d.services {
		s.barred = settings.checkAddress(s.address, s.client.request.Source) != nil
	}
	d.version++
	b.wakeRouter()
}

func (b *Broker) now() route.Time { return route.Time(time.Since(b.started).Milliseconds()) }

// Register makes the caller a service, or renews its lease and takes its reports.
func (b *Broker) Register(caller Caller, key []byte, address string, reports []route.Report) (*route.Registration, error) {
	d, c := &b.directory, caller.connection
	switch {
	case c == nil:
		return nil, errors.New("only an MQTT client can register, for its own connection")
	case len(key) != ed25519.PublicKeySize:
		return nil, errors.New("key must be an Ed25519 public key, in base64")
	case len(c.ID) > route.MaxClientID:
		return nil, fmt.Errorf("a client that registers cannot have an ID of more than %d bytes", route.MaxClientID)
	case topic.CheckText(c.ID) != nil: // publishers name it in a User Property
		return nil, fmt.Errorf("a client cannot register with an ID that %w", topic.CheckText(c.ID))
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.settings.checkAddress(address, c.request.Source); err != nil && address != "" {
		return nil, err
	}
	// A pass with the new floor must not go to a login that the same reload has ended.
	floor := d.floor.Load()
	if c.isEvicted() {
		return nil, errEvicted
	}
	s := c.service
	if s == nil {
		s = &service{
			client: c, key: key, since: d.grants.Add(1), planner: publisher{broker: b, who: c.Client, unnamed: c.Assigned},
			routes: map[string]*watchedRoute{}, groups: map[string]int64{}, to: map[string]*directLink{}, from: map[string]*directLink{},
		}
		b.unregister(d.services[c.ID])
		c.service, d.services[c.ID] = s, s
		d.count.Add(1)
	} else if !bytes.Equal(key, s.key) {
		return nil, errors.New("a connection cannot change its key")
	}
	// A renewal that was sent before the port opened may arrive after the registration of its address.
	if address != "" && address != s.address {
		s.address, s.barred, d.version = address, false, d.version+1
		b.wakeRouter()
	}
	s.heard = time.Now()
	for _, report := range reports {
		s.confirm(report.Notice)
		s.count(report)
	}
	lease := route.Time(d.settings.Lease.Milliseconds())
	return &route.Registration{
		Issuer: d.issuer.Public().(ed25519.PublicKey), Now: b.now(), Lease: lease, MaxPayload: d.maxPayload, MinGrant: floor, Notices: s.notices,
		Pass: route.Sign(d.issuer, route.Pass{Client: c.ID, Key: key, Expires: b.now() + lease, MinGrant: max(floor, s.since)}),
	}, nil
}

// checkAddress keeps a client from having publishers connect to a host that is not its own.
func (s *DirectSettings) checkAddress(address string, source netip.Addr) error {
	host, port, err := net.SplitHostPort(address)
	if number, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || number == 0 {
		return fmt.Errorf("address %q is not host:port", clip(address))
	}
	ip, err := netip.ParseAddr(host)
	allowed := err == nil && (ip.Unmap() == source.Unmap() || slices.ContainsFunc(s.Networks, func(p netip.Prefix) bool { return p.Contains(ip.Unmap()) }))
	if !allowed && !slices.ContainsFunc(s.Hosts, func(name string) bool { return strings.EqualFold(name, host) }) {
		return message.Refuse(message.NotAuthorized, "the client connects from %s, so it cannot listen at %s unless direct.allow_hosts has that", source, clip(host))
	}
	return nil
}

func (c *Client) isEvicted() bool { return c.gone.Load() }

// leaveDirectory is for a connection that has ended.
func (c *Client) leaveDirectory() {
	if d := &c.broker.directory; c.service != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		c.broker.unregister(c.service)
	}
}

// unregister needs the directory's lock. s may be nil.
func (b *Broker) unregister(s *service) {
	d := &b.directory
	if s == nil || d.services[s.client.ID] != s {
		return
	}
	for id := range s.to {
		if other := d.services[id]; other != nil {
			delete(other.from, s.client.ID)
		}
	}
	for id := range s.from {
		if other := d.services[id]; other != nil {
			delete(other.to, s.client.ID)
		}
	}
	delete(d.services, s.client.ID)
	d.count.Add(-1)
	d.version++
	wake(b.routerCall) // even for the last one, which a new subscriber may be waiting for
}

// withdrawGrants has every grant issued again, and subscribers refuse the old ones. It comes
// after the change of rights.
func (b *Broker) withdrawGrants() {
	d := &b.directory
	d.floorMu.Lock()
	defer d.floorMu.Unlock()
	d.floor.Store(d.grants.Add(1))
	b.wakeRouter()
}

// withdrawFrom has subscribers refuse the grants that one publisher has now.
func (b *Broker) withdrawFrom(clientID string) {
	d := &b.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	notice := route.Notice{MinGrant: d.grants.Add(1), Publisher: clientID}
	var pub session.Publication
	defer pub.Out.Flush()
	for _, s := range d.services {
		if s.address != "" {
			s.notify(notice, &pub)
		}
	}
}

func (s *service) notify(notice route.Notice, pub *session.Publication) {
	payload, _ := json.Marshal(notice) // it holds nothing that can fail
	s.tell(route.NoticeTopic, message.Message{Payload: payload}, pub)
}

// tell sends a notice or a reply ahead of the service's backlog, since its routes and its lease
// must not wait for its handlers. If the connection is full, the message waits and is not dropped.
func (s *service) tell(name string, m message.Message, pub *session.Publication) {
	c, e := s.client, &message.Envelope{Name: name, Via: message.Via{Lent: true}}
	if !c.isEvicted() && c.link.Push(e, &m, &pub.Out) == session.Busy {
		pub.BeginQueued(nil, &storage.Entry{Body: storage.NewBody(&m)})
		c.resident.Deliver(e, pub)
	}
}
