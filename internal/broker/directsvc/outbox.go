package directsvc

import (
	"encoding/json"

	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
)

// An outbox has the notices that were decided on under the Directory's lock, in that order.
type outbox struct {
	notices []addressedNotice
	sending bool // some goroutine is emptying it
}

type addressedNotice struct {
	to *registry.Conn
	route.Notice
}

// notify needs mu, which unlockAndSend must release.
func (d *Directory) notify(s *service, notice route.Notice) {
	d.outbox.notices = append(d.outbox.notices, addressedNotice{s.Conn, notice})
}

// unlockAndSend releases mu and sends the notices. If another goroutine is sending earlier ones, it leaves them to that.
func (d *Directory) unlockAndSend() {
	var pub session.Publication
	for o := &d.outbox; !o.sending && len(o.notices) > 0; {
		notices := o.notices
		o.notices, o.sending = nil, true
		d.mu.Unlock()
		for _, n := range notices {
			payload, _ := json.Marshal(n.Notice) // it holds nothing that can fail
			SendAhead(n.to, route.NoticeTopic, message.Message{Payload: payload}, &pub)
		}
		d.mu.Lock()
		o.sending = false
	}
	d.mu.Unlock()
	pub.Out.Flush()
}

// SendAhead sends a service a notice or a reply ahead of its backlog, since its routes and its lease
// must not wait for its handlers. If the connection is full, the message waits and is not dropped.
func SendAhead(c *registry.Conn, name string, m message.Message, pub *session.Publication) {
	e := &message.Envelope{Name: name, Via: message.Via{Lent: true}}
	if !c.IsEvicted() && c.Link.Push(e, &m, &pub.Out) == session.Busy {
		pub.BeginQueued(nil, &storage.Entry{Body: storage.NewBody(&m)})
		c.Session.Deliver(e, pub)
	}
}
