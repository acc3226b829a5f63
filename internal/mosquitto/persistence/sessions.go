package persistence

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// The reasons to leave out a session or a subscription, besides those that messages have too.
var (
	errTenantID      = errors.New("their client ID is reserved for tenants here")
	errFilterInvalid = errors.New("the filter is not valid here")
)

// saveSessions stores the sessions with their subscriptions, and returns a queue for each that has yet to be filled.
// The session of a bridge is not stored, but has a queue too.
func (im *importer) saveSessions() (queues []*queue, _ error) {
	bridges, err := im.matchBridges()
	if err != nil {
		return nil, err
	}
	logins := im.logins()
	for i, c := range im.db.clients {
		var to receiver
		if bridge, isBridge := bridges[c]; isBridge {
			to = bridge
		} else if to = im.saveSession(c, logins[i]); to == nil {
			continue
		}
		queues = append(queues, newQueue(c, to))
		im.progress.expect((len(c.inflight) + c.queued) * deliveryWork)
		if err := im.store.CatchUp(); err != nil {
			return nil, err
		}
	}
	for _, clientID := range slices.Sorted(maps.Keys(im.db.strays)) {
		if im.bridgeOf(clientID) == nil {
			im.notes.add(noSession, clientID, im.db.strays[clientID])
		}
	}
	return queues, nil
}

// saveSession returns nil if the session is left out.
func (im *importer) saveSession(c *client, l login) receiver {
	if cause := c.refusal(); cause != nil {
		im.notes.add(leftOut("Sessions", cause), c.id, 1)
		im.notes.add(queuedInLeftOut, c.id, len(c.inflight)+len(c.incoming)+c.queued)
		return nil
	}
	id := im.store.NewID()
	im.store.SaveSession(storage.Session{
		ID: id, Client: virtualtopic.Client{ID: c.id, User: l.user}, AnyUser: l.inDoubt, Expiry: c.expiry, DisconnectedAt: im.disconnectedAt(c),
	})
	im.report.Sessions++
	if l.inDoubt {
		im.notes.add(anyUser, c.id, 1)
	}
	if l.noRights {
		im.notes.add(noListener, c.id, 1)
	}
	if len(c.subscriptions) == 0 {
		im.notes.add(noFilters, c.id, 1)
	}
	im.saveSubscriptions(id, c)
	for _, d := range c.incoming {
		im.store.SaveReceived(id, d.packetID)
		im.report.Inflight++
	}
	return &sessionQueue{importer: im, id: id}
}

// refusal is why a session is left out, or nil.
func (c *client) refusal() error {
	switch {
	case c.expiry == 0 || c.expiresAt != 0 && c.expiresAt < time.Now().Unix():
		return errExpired
	case topic.TenantOf(c.id) != "":
		return errTenantID
	}
	return nil
}

// disconnectedAt is the time from which the session lasts as long as it would have in Mosquitto. If the database
// does not say, it is zero, and the broker counts from its own start.
func (im *importer) disconnectedAt(c *client) time.Time {
	lasts := time.Duration(c.expiry) * time.Second
	if limit := im.Limits.SessionExpiry; limit > 0 {
		lasts = min(lasts, limit)
	}
	at := time.Unix(c.expiresAt, 0).Add(-lasts)
	if c.expiresAt == 0 || lasts == registry.NeverExpires*time.Second || at.After(time.Now()) {
		return time.Time{}
	}
	return at
}

// saveSubscriptions leaves the client with those that were saved.
func (im *importer) saveSubscriptions(id uint64, c *client) {
	saved := c.subscriptions[:0]
	for _, written := range c.subscriptions {
		switch sub, err := written.Parse(); {
		case err != nil:
			im.notes.add(leftOut("Subscriptions", errFilterInvalid), written.Filter, 1)
		case isReserved(sub.Filter) && topic.Root(sub.Filter) != virtualtopic.System:
			im.notes.add(leftOut("Subscriptions", errReserved), written.Filter, 1)
		default:
			im.noteLimits(written.Filter)
			im.store.SaveSubscription(id, sub)
			saved = append(saved, sub)
		}
	}
	c.subscriptions = saved
	im.report.Subscriptions += len(saved)
}

// A sessionQueue is the receiver for a client's session.
type sessionQueue struct {
	*importer
	id    uint64
	queue storage.Queue // nil until it has an entry
	// inflight has the first entries of the queue. It changes only between BeginAtomic and EndAtomic.
	inflight []storage.Inflight
}

// Progress implements storage.Reader.
func (q *sessionQueue) Progress() storage.Progress {
	return storage.Progress{Next: uint64(len(q.inflight)) + 1, Inflight: q.inflight}
}

func (q *sessionQueue) receive(d deliveryRecord, m *checkedMessage) {
	entry := storage.Entry{Envelope: message.Envelope{Name: m.topic, SubscriptionIDs: d.subscriptionIDs, QoS: d.qos, Retain: d.retain}, Body: m.body}
	// A QoS 2 delivery that has begun does not expire [MQTT-4.3.3-7].
	begun := d.inflight && d.qos == message.ExactlyOnce
	if m.refusal != nil && !d.released && (!begun || !errors.Is(m.refusal, errExpired)) {
		if q.notes.add(leftOut("Queued messages", m.refusal), m.topic, 1); !begun {
			return
		}
		d.released = true // the client may hold the packet ID, and only a PUBREL frees it
	}
	if q.queue == nil {
		q.queue = q.store.OpenQueue(q.id, q)
	}
	if !d.inflight {
		q.queue.AppendOffline(entry)
		q.report.Queued++
		return
	}
	q.inflight = append(q.inflight, storage.Inflight{Seq: uint64(len(q.inflight)) + 1, PacketID: d.packetID, Released: d.released, ExactlyOnce: begun})
	q.queue.Append(entry)
	q.report.Inflight++
}
