package broker

import (
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file keeps recordings within their tenants' quotas, and replays in step with subscriptions.

// tenantRecordings lists the recordings of the rules that are each for one tenant's topics.
func (b *Broker) tenantRecordings() map[string][]*storage.Recording {
	byTenant := map[string][]*storage.Recording{}
	for _, rule := range b.router.RecordRules() {
		if tenant, recording := rule.RecordedTenant(), b.router.Backlog(rule).Recording; tenant != "" && recording != nil {
			byTenant[tenant] = append(byTenant[tenant], recording)
		}
	}
	return byTenant
}

func recordedBytes(recordings []*storage.Recording) (bytes int64) {
	for _, r := range recordings {
		bytes += r.Summary().Bytes
	}
	return bytes
}

// recordedByTenant is for quota.Census.
func (b *Broker) recordedByTenant() map[virtualtopic.Holder]int64 {
	bytes := map[virtualtopic.Holder]int64{}
	for tenant, recordings := range b.tenantRecordings() {
		bytes[virtualtopic.Holder{Scope: virtualtopic.PerTenant, Tenant: tenant}] = recordedBytes(recordings)
	}
	return bytes
}

// limitRecordings gives each tenant's recordings what its quota has to spare. If they hold more, each gives up the same share.
func (b *Broker) limitRecordings() {
	for tenant, recordings := range b.tenantRecordings() {
		spare, total := b.quotas.Spare(tenant), recordedBytes(recordings)
		for _, r := range recordings {
			switch own := r.Summary().Bytes; {
			case spare == 0:
				r.SetQuota(0)
			case total <= spare:
				r.SetQuota(max(own+(spare-total)/int64(len(recordings)), 1))
			default:
				r.SetQuota(max(int64(float64(own)/float64(total)*float64(spare)), 1))
			}
		}
	}
}

// updateReplays is replay.Replays.Update if any of the subscriptions that have come or gone is a replay. c.mu is held.
func (c *Client) updateReplays(subs []message.Subscription) (_ storage.Ticket, start func()) {
	if !slices.ContainsFunc(subs, virtualtopic.IsReplay) {
		return 0, func() {}
	}
	return c.broker.Replays.Update(c.Session)
}

// rejoinReplays is for a connection whose subscriptions have become those that its node knows of.
func (c *Client) rejoinReplays(subs []message.Subscription) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if replays := c.broker.Replays; !c.IsEvicted() && (replays.Has(c.Session) || slices.ContainsFunc(subs, virtualtopic.IsReplay)) {
		_, start := replays.Update(c.Session)
		start()
	}
}
