// Package egress carries the messages of push rules to webhooks, PostgreSQL and Kafka, and those of proxies and bridges to
// remote brokers, in order and at least once, and brings the remotes' messages back.
package egress

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/egress/link"
	"github.com/vtmq/vtmq/internal/egress/push"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/suggest"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/virtualtopic"
)

// requestTimeout bounds each attempt of a push. It is the longer end of what Standard Webhooks advises.
const requestTimeout = 30 * time.Second

// Options are what an Egress is made from.
type Options struct {
	// Identity is this broker's lasting ID, of 10 letters.
	Identity string
	Version  string
	Store    link.Store
	// OpenInbound is called for each connection to a remote.
	OpenInbound   func(remote string) outlet.Inbound
	MaxPacketSize int
	Log           *slog.Logger
}

// An Egress is safe for use by several goroutines. Only Close waits for a call to an Inbound.
type Egress struct {
	options Options

	mu      sync.Mutex
	remotes map[string]LoadedRemote
	pushes  *push.Pushes
	links   *link.Links
	closed  bool
}

// New returns an Egress that carries nothing yet. One that is only for Check needs no options.
func New(o Options) *Egress {
	o.Log = cmp.Or(o.Log, slog.Default())
	return &Egress{
		options: o,
		pushes:  push.New(push.Options{Open: o.destinationOf, Timeout: requestTimeout, Log: o.Log}),
		links:   link.New(link.Options{Identity: o.Identity, Store: o.Store, OpenInbound: o.OpenInbound, Log: o.Log}),
	}
}

// SetRemotes takes the result of LoadRemotes. A remote that has changed is connected to afresh.
func (e *Egress) SetRemotes(remotes map[string]LoadedRemote) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return
	}
	for name := range e.remotes {
		if _, kept := remotes[name]; !kept {
			e.links.SetTarget(name, nil)
		}
	}
	for name, remote := range remotes {
		if !remote.equal(e.remotes[name]) {
			e.links.SetTarget(name, e.target(name, remote))
		}
	}
	e.remotes = maps.Clone(remotes)
}

func (e *Egress) target(name string, r LoadedRemote) *link.Target {
	target := &link.Target{MaxRate: r.MaxRate, MaxQoS: message.QoS(*r.MaxQoS), Retains: *r.Retain}
	if r.CleanSession {
		target.Session = mqttconn.Clean
	}
	// With the letter that the second connection adds, the ID has the 23 characters that every broker takes.
	hash := sha256.Sum256([]byte(name))
	for _, at := range r.endpoints {
		password, _ := at.Login.Password()
		target.Addresses = append(target.Addresses, mqttconn.Target{
			Endpoint: at, Version: r.Protocol, Keepalive: r.Keepalive,
			ClientID: cmp.Or(r.ClientID, "vtmq"+e.options.Identity+hex.EncodeToString(hash[:4])),
			Username: cmp.Or(r.Username, at.Login.Username()), Password: cmp.Or(r.Password, password),
			MaxPacketSize: min(cmp.Or(e.options.MaxPacketSize, wire.MaxPacketSize)+outlet.EchoSlack, wire.MaxPacketSize),
		})
	}
	return target
}

// Check says why a rule could not be carried.
func (e *Egress) Check(spec virtualtopic.Spec) error {
	if spec.Kind == virtualtopic.Push {
		return e.checkPush(spec)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if _, known := e.remotes[spec.Remote]; known || !spec.Kind.HasRemote() {
		return nil
	}
	if len(e.remotes) == 0 {
		return fmt.Errorf("unknown remote %.64q; the config has no remotes, so add it there and reload", spec.Remote)
	}
	return suggest.Unknown("remote", spec.Remote, slices.Sorted(maps.Keys(e.remotes)))
}

// SetRules makes these the pushes, proxies and bridges that run. When it returns, no other outlet is read. A remote
// that is left with no rule has its session ended, so to stop without that, use Close. It must not be called
// between the store's BeginAtomic and EndAtomic.
//
// ready waits briefly until new rules are subscribed at the remotes that can be reached. It must be called
// with no lock that an Inbound needs.
func (e *Egress) SetRules(rules []outlet.OutboundRule) (ready func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return func() {}
	}
	var pushes, linked []outlet.OutboundRule
	for _, outbound := range rules {
		if outbound.Rule.Kind.HasRemote() {
			linked = append(linked, outbound)
		} else {
			pushes = append(pushes, outbound)
		}
	}
	e.pushes.SetRules(pushes)
	return e.links.SetRules(linked)
}

// Close stops carrying, and leaves the sessions at the remotes. Call it before the broker and the store are closed.
func (e *Egress) Close() {
	e.mu.Lock()
	wasClosed := e.closed
	e.closed = true
	e.mu.Unlock()
	if !wasClosed {
		e.pushes.SetRules(nil)
		e.links.Close()
	}
}
