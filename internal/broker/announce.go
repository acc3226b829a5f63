package broker

import (
	"sync"

	"github.com/vtmq/vtmq/internal/broker/remotes"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An announcer tells the links of other brokers where this broker's proxies lead. Package remotes says why.
type announcer struct {
	router *routing.Router

	mu   sync.Mutex // held until an announcement is queued, so that the newest is sent last
	last remotes.Announcement
}

// announce tells every link, if the proxies now lead elsewhere.
func (a *announcer) announce() {
	var pub session.Publication
	defer pub.Out.Flush()
	a.mu.Lock()
	defer a.mu.Unlock()
	if now := a.router.Announcement(); !now.HasSamePaths(a.last) {
		a.last = now
		for _, link := range a.router.Links() {
			a.send(link, &pub)
		}
	}
}

// greet tells a client that has just become a link.
func (a *announcer) greet(clientID string, pub *session.Publication) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, link := range a.router.Links() {
		if link.ID == clientID {
			a.send(link, pub)
		}
	}
}

// send puts # in place of the filters that the link may not read.
func (a *announcer) send(link routing.Link, pub *session.Publication) {
	acl := a.router.ACL()
	shown := a.last.Hiding(func(filter string) bool { return acl != nil && !acl.CouldRead(link.Client, filter) })
	pub.Begin(nil, &message.Message{Payload: []byte(shown.String())})
	link.Session.Deliver(&message.Envelope{Name: virtualtopic.Brokers + link.BrokerID, Via: message.Via{Lent: true}}, pub)
}
