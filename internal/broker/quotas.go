package broker

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/broker/quota"
	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file has the steps that the path of a message takes only for a tenant, or while there are quotas.

// catchUpTimeout is how long a slowed client's older connection is read before a new one takes it over.
const catchUpTimeout = time.Second

// A Pacer is a Link whose client can be left unread.
type Pacer interface {
	// Pace has the client's next PUBLISH wait for pause, or with 0 no longer. Where that can take effect only later,
	// as on another node, the client is to be let no more than stride messages ahead of the broker, unless that is 0.
	Pace(pause time.Duration, stride int)
}

// metering is what a Client has once it has published as a tenant's, or under a quota.
type metering struct {
	*quota.Publisher
	received *atomic.Int64 // its tenant's count, or nil
}

// renewQuotas has the client's link follow the quotas in force.
func (c *Client) renewQuotas() {
	if c.metering == nil {
		c.metering = &metering{c.broker.quotas.NewPublisher(c.Client), c.broker.tenants.Received(c.Tenant())}
	}
	if c.metering.Renew() {
		c.pace(0)
	}
}

// queueForRates keeps a client from escaping its rates by connecting again, and from losing by that what its older
// connection has not been read of. That is read at once, and the new one waits for it.
func (c *Client) queueForRates() {
	c.renewQuotas()
	if c.metering.MayCatchUp() {
		c.broker.registry.AwaitLeaving(c.Client, catchUpTimeout, func(old session.Link) {
			if link, ok := old.(Pacer); ok {
				link.Pace(0, 0)
			}
		})
	}
	if pause := c.metering.Join(); pause > 0 {
		c.pace(pause)
	}
}

func (c *Client) pace(pause time.Duration) {
	if link, ok := c.Link.(Pacer); ok {
		link.Pace(pause, c.metering.Stride())
	}
}

// meter counts a message. One that is past a rate is still routed, and the next waits.
func (c *Client) meter(in *message.Publish) {
	if c.renewQuotas(); c.metering.received != nil {
		c.metering.received.Add(1)
	}
	if virtualtopic.IsControl(string(in.Name[:min(len(in.Name), len(virtualtopic.Control)+1)])) {
		return // so that an operator can always change a quota
	}
	if pause := c.metering.Spend(len(in.Name) + in.Size()); pause > 0 {
		if c.pace(pause); c.IsLeaving() {
			c.pace(0)
		}
	}
}

// countsStore reports whether a message has to be held against the quotas on what is stored.
func (c *Client) countsStore(m *message.Message) bool {
	return c.metering != nil && (m.Retain || m.QoS > message.AtMostOnce) && c.metering.CountsStore()
}

// demand is what the current message would add to the store by a plan. It leaves out the queues of other
// tenants, so that a full one cannot have a message refused for all.
func (p *publisher) demand(pl *routing.Plan, m *message.Message) *quota.Demand {
	var d quota.Demand
	if m.QoS > message.AtMostOnce {
		p.EachAudience(pl, func(a *routing.Audience) {
			size := int64(p.Message.Shape().Size())
			a.EachStoringClient(&p.Message, func(clientID string) {
				if topic.TenantOf(clientID) == p.Who.Tenant() {
					d.Queued = append(d.Queued, quota.Use{Who: p.broker.router.ClientByID(clientID), Bytes: size})
				}
			})
		})
	}
	retain := func(topics []virtualtopic.Topic, m *message.Message) {
		for _, t := range topics {
			if old := p.broker.retained.Get(t.Names); old != nil && old.Publisher.ID != "" {
				d.Replaced = append(d.Replaced, quota.Use{Who: old.Publisher, Bytes: int64(old.Body.Size())})
			}
			if len(m.Payload) > 0 {
				d.Retained = append(d.Retained, int64(m.Size()))
			}
		}
	}
	if m.Retain && !pl.NeverRetains {
		if retain(pl.Topics, m); pl.IsMapped() {
			for _, r := range p.Prepare(pl, nil).Messages {
				retain(r.Plan.Topics, r.Shape.Message)
			}
		}
	}
	return &d
}

// takeForWill counts a will against the quotas, or refuses it.
func (p *publisher) takeForWill(pl *routing.Plan, m *message.Message) *message.Refusal {
	quotas := p.broker.quotas.NewPublisher(p.Who)
	if quotas.Renew(); !quotas.CountsStore() {
		return nil
	}
	return quotas.Take(p.demand(pl, m))
}

// census implements quota.Census.
func (b *Broker) census() quota.Census {
	return quota.Census{
		Recorded: b.recordedByTenant,
		Connected: func(visit func(virtualtopic.Client)) {
			for _, e := range b.registry.List(func(_ virtualtopic.Client, connected bool) bool { return connected }) {
				visit(b.registry.Info(e).Client)
			}
		},
		Queued: func(visit func(virtualtopic.Client, int64)) {
			for _, e := range b.registry.List(nil) {
				if bytes := e.StoredBytes(); bytes > 0 {
					visit(b.registry.Info(e).Client, bytes)
				}
			}
			for _, q := range b.router.GroupQueues() {
				if id := q.TenantID(); id != "" {
					visit(virtualtopic.Client{ID: id}, q.StoredBytes())
				}
			}
		},
		Retained: func(wanted func(virtualtopic.Client) bool, visit func(virtualtopic.Client, int64)) {
			// After an error the store has stopped, and so does the broker.
			_ = b.retained.EachStored(func(value *retained.Value) bool { return wanted(value.Publisher) }, func(values []*retained.Value) error {
				for _, value := range values {
					visit(value.Publisher, int64(value.Body.Size()))
				}
				return b.workers.Err()
			})
		},
	}
}

// QuotaUsage lists what each holder uses of its quota.
func (b *Broker) QuotaUsage() []quota.Usage { return b.quotas.Usage(b.registry.InStep) }

func changesQuotas(change virtualtopic.Change) bool {
	return slices.ContainsFunc(slices.Concat(change.Removed, change.Added), func(r *virtualtopic.Rule) bool { return r.Kind == virtualtopic.Quota })
}

// isMetered reports whether a new client is to be counted from its first message on.
func (b *Broker) isMetered(clientID string) bool {
	return b.quotas.InForce() || topic.TenantOf(clientID) != ""
}
