// Package directsvc is the broker's half of direct delivery. It lists the services, which are the clients
// that use the package direct, gives them routes and signed grants, and tells them when a route has changed.
//
// A route is made from the very plan that the broker would deliver by. No subscription is granted
// while a service may still send by a route that leaves it out.
package directsvc

import (
	"bytes"
	"crypto/ed25519"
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

	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/broker/worker"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/topic"
)

// Settings are the config's direct section.
type Settings struct {
	// Lease is how long cached routes serve without the broker.
	Lease time.Duration `yaml:"lease" min:"1s" max:"24h"`
	// AllowHosts has the IP addresses, networks and host names where a subscriber may say that it listens, besides its own address.
	AllowHosts []string `yaml:"allow_hosts" is:"host"`
}

// Options are what a Directory is made from.
type Options struct {
	Router   *routing.Router
	Drops    *message.Drops
	Settings Settings
	// MaxPayload bounds the messages that go directly.
	MaxPayload int
	// RelayOnly has every message go through the broker.
	RelayOnly bool
	// Done is closed when the broker has stopped.
	Done <-chan struct{}
}

// A Directory is safe for concurrent use.
type Directory struct {
	// Signal is woken when Review may have something to do.
	Signal worker.Signal

	options Options
	started time.Time
	issuer  ed25519.PrivateKey
	count   atomic.Int64  // of services
	grants  atomic.Uint64 // the last number given out
	// minGrant is the number of the oldest grant that holds. It rises when a right may have been withdrawn.
	minGrant   atomic.Uint64
	minGrantMu sync.Mutex // keeps minGrant from falling
	// reviewDue is set while a review is due for something whose end is not announced, such as a group's backlog.
	reviewDue atomic.Bool
	stopped   atomic.Bool

	mu       sync.Mutex // guards all below, and each service
	settings Settings
	services map[string]*service
	version  uint64 // grows when a service comes or goes
	// reviewed is the version and minGrant of the last review.
	reviewed         struct{ version, minGrant uint64 }
	reviews          uint64
	newSubscribers   map[*Client]*newSubscriber
	subscribersAdded uint64 // to newSubscribers, ever
	outbox           outbox
}

// A Client is a connection as the Directory sees it. It belongs to the connection's goroutine.
type Client struct {
	*registry.Conn
	service *service // nil unless it has registered
}

// IsService reports whether the client has registered.
func (c *Client) IsService() bool { return c.service != nil }

// A service is one registered connection.
type service struct {
	*registry.Conn
	key        []byte
	address    string // empty until it subscribes
	barred     bool   // the config no longer allows that address
	firstGrant uint64
	// notices counts those about stale routes, and confirmed is how many of them it has acted on.
	notices, confirmed uint64
	lastHeard          time.Time // when it last registered or asked for a route

	routes map[string]*cachedRoute
	groups map[string]int64 // those that it has been given to serve, with the messages that it has reported
	// to and from are its links, by the other side's client ID.
	to, from map[string]*link

	// The connection's goroutine owns these. The planner counts the messages that the service reports.
	planner    routing.Planner
	remainders remainders
}

// New returns a Directory with no service, and a new key to sign grants with.
func New(o Options) (*Directory, error) {
	_, issuer, err := ed25519.GenerateKey(nil)
	return &Directory{
		Signal: worker.NewSignal(), options: o, started: time.Now(), issuer: issuer,
		settings: o.Settings, services: map[string]*service{}, newSubscribers: map[*Client]*newSubscriber{},
	}, err
}

// Stop keeps the services' routes as they are while the broker ends its connections one by one.
func (d *Directory) Stop() { d.stopped.Store(true) }

// Wake is for a change that may bear on some route. It takes no lock.
func (d *Directory) Wake() {
	if d.count.Load() > 0 {
		d.Signal.Wake()
	}
}

// Configure puts new settings in force.
func (d *Directory) Configure(settings Settings) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.settings = settings
	for _, s := range d.services {
		s.barred = settings.checkAddress(s.address, s.Source) != nil
	}
	d.version++
	d.Wake()
}

func (d *Directory) now() route.Time { return route.Time(time.Since(d.started).Milliseconds()) }

// Register makes a client a service, or renews its lease and takes its reports. c is nil if the caller is no MQTT client.
func (d *Directory) Register(c *Client, key []byte, address string, reports []route.Report) (*route.Registration, error) {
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

	var unrelayed []reportedMessages
	defer func() { c.service.count(unrelayed) }() // once mu is released
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.settings.checkAddress(address, c.Source); err != nil && address != "" {
		return nil, err
	}
	// This is read first, so that no pass with the new minimum goes to a login that the same reload has ended.
	minGrant := d.minGrant.Load()
	if c.IsEvicted() {
		return nil, registry.ErrEvicted
	}
	s := c.service
	if s == nil {
		s = &service{
			Conn: c.Conn, key: key, firstGrant: d.grants.Add(1), planner: d.options.Router.NewPlanner(c.Client),
			routes: map[string]*cachedRoute{}, groups: map[string]int64{}, to: map[string]*link{}, from: map[string]*link{},
		}
		s.planner.Unnamed = c.Assigned
		d.unregister(d.services[c.ID])
		c.service, d.services[c.ID] = s, s
		d.count.Add(1)
	} else if !bytes.Equal(key, s.key) {
		return nil, errors.New("a connection cannot change its key")
	}
	// A renewal that was sent before the port opened may arrive after the registration of its address.
	if address != "" && address != s.address {
		s.address, s.barred, d.version = address, false, d.version+1
		d.Wake()
	}
	s.lastHeard = time.Now()
	for _, report := range reports {
		d.confirm(s, report.Notice)
		if m := d.countReport(s, report); m.count > 0 {
			unrelayed = append(unrelayed, m)
		}
	}
	lease := route.Time(d.settings.Lease.Milliseconds())
	return &route.Registration{
		Issuer: d.issuer.Public().(ed25519.PublicKey), Now: d.now(), Lease: lease, MaxPayload: d.options.MaxPayload, MinGrant: minGrant, Notices: s.notices,
		Pass: route.Sign(d.issuer, route.Pass{Client: c.ID, Key: key, Expires: d.now() + lease, MinGrant: max(minGrant, s.firstGrant)}),
	}, nil
}

// checkAddress keeps a client from having publishers connect to a host that is not its own.
func (s *Settings) checkAddress(address string, source netip.Addr) error {
	host, port, err := net.SplitHostPort(address)
	if number, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || number == 0 {
		return fmt.Errorf("address %q is not host:port", message.Clip(address))
	}
	ip, err := netip.ParseAddr(host)
	allows := func(entry string) bool {
		if network, err := endpoint.ParseNetwork(entry); err == nil {
			return network.Contains(ip.Unmap())
		}
		return strings.EqualFold(entry, host)
	}
	if isOwn := err == nil && ip.Unmap() == source.Unmap(); !isOwn && !slices.ContainsFunc(s.AllowHosts, allows) {
		return message.Refuse(message.NotAuthorized, "the client connects from %s, so it cannot listen at %s unless direct.allow_hosts has that", source, message.Clip(host))
	}
	return nil
}

// Unregister is for a connection that has ended.
func (d *Directory) Unregister(c *Client) {
	if c.service != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.unregister(c.service)
	}
}

// unregister does nothing if s is nil.
func (d *Directory) unregister(s *service) {
	if s == nil || d.services[s.ID] != s {
		return
	}
	for id := range s.to {
		if other := d.services[id]; other != nil {
			delete(other.from, s.ID)
		}
	}
	for id := range s.from {
		if other := d.services[id]; other != nil {
			delete(other.to, s.ID)
		}
	}
	delete(d.services, s.ID)
	d.count.Add(-1)
	d.version++
	d.Signal.Wake() // even for the last service, which a new subscriber may be waiting for
}

// WithdrawGrants has every grant issued again, and subscribers refuse the old ones. It comes after the change of rights.
func (d *Directory) WithdrawGrants() {
	d.minGrantMu.Lock()
	defer d.minGrantMu.Unlock()
	d.minGrant.Store(d.grants.Add(1))
	d.Wake()
}

// WithdrawFrom has subscribers refuse the grants that one publisher has now.
func (d *Directory) WithdrawFrom(clientID string) {
	d.mu.Lock()
	defer d.unlockAndSend()
	notice := route.Notice{MinGrant: d.grants.Add(1), Publisher: clientID}
	for _, s := range d.services {
		if s.address != "" {
			d.notify(s, notice)
		}
	}
}
