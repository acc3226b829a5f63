package routing

import (
	"slices"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/broker/remotes"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// resolveFromRemote is for a name that the publisher's remote uses.
func (p *Planner) resolveFromRemote(pl draft) {
	p.resolveArrival(pl, p.router.rules.LocalNames(p.Remote, pl.Name), (*virtualtopic.Rule).Receives)
}

// resolveArrival brings a remote's message to the names that proxies give it, and through the bridges that pass a test.
func (p *Planner) resolveArrival(pl draft, proxied []string, through func(*virtualtopic.Rule) bool) {
	r := p.router
	proxied = slices.DeleteFunc(proxied, func(name string) bool { return r.CheckName(name) != nil })
	bridged := slices.DeleteFunc(r.rules.CrossingsAt(p.Remote, pl.Name), func(c virtualtopic.Crossing) bool {
		return !through(c.Rule) || r.CheckName(c.Name) != nil
	})
	var err error
	if pl.Topics, err = pl.table.ResolveFromRemote(proxied, bridged, p.resolveOptions(pl)); err != nil {
		pl.Refusal = message.AsRefusal(err, message.Rejected)
	}
}

// PlanAgreement plans for a remote's retained value as if its bridges that only send took messages in too. It is for a
// remote that sends the same topics here by itself.
func (p *Planner) PlanAgreement(remoteName string) *Plan {
	return p.newPlan(remoteName, func(pl draft) { p.resolveArrival(pl, nil, (*virtualtopic.Rule).Sends) })
}

// bridgeTargets lists the bridges that take a message on a topic out, and leaves out of its deliveries those to
// the reverse bridges that must not have it. mu is held.
func (r *Router) bridgeTargets(to virtualtopic.Topic, origin remotes.Origin, deliveries []virtualtopic.Delivery) ([]virtualtopic.PushTarget, []virtualtopic.Delivery) {
	targets := slices.DeleteFunc(slices.Clone(to.Bridges), func(t virtualtopic.PushTarget) bool {
		goesBack := r.topology.CameFrom(origin, t.Rule.Remote)
		if goesBack {
			to.TraceLoop(t.Rule)
		}
		return goesBack
	})
	if !r.topology.HasPeers() {
		return targets, deliveries
	}
	crossings := r.rules.Crossings(to.Names)
	deliveries = slices.DeleteFunc(deliveries, func(d virtualtopic.Delivery) bool {
		withheld, detour := r.topology.Withholds(d.Client, origin, crossings)
		if detour != nil && !slices.ContainsFunc(targets, func(t virtualtopic.PushTarget) bool { return t.Rule == detour.Rule }) {
			targets = append(targets, virtualtopic.PushTarget{Rule: detour.Rule, Name: detour.Name, Mapping: to.ShapeOf(detour.Name)})
		}
		return withheld
	})
	return targets, deliveries
}

// DeliverToBridges gives a message to none of the plan's receivers but its bridges.
func (pl *Plan) DeliverToBridges(m *delivery.Message) {
	pl.eachAudience(m, func(a *Audience) {
		for _, o := range a.Dynamic().Outbound {
			if o.Rule.Kind == virtualtopic.Bridge {
				o.deliver(m)
			}
		}
	})
}

// WithholdsValue reports whether a client is a reverse bridge that must not be sent a topic's retained value on
// subscribing. A vtmq may have it, unless it could get ahead of the same value in a bridge's queue.
func (r *Router) WithholdsValue(clientID string, names []string) bool {
	r.mu.RLock()
	crossings := slices.DeleteFunc(r.rules.Crossings(names), func(c virtualtopic.Crossing) bool {
		return !r.topology.IsReverseBridge(clientID, c.Rule.Remote)
	})
	withheld := slices.ContainsFunc(crossings, func(c virtualtopic.Crossing) bool { return !r.topology.IsVtmq(c.Rule.Remote) })
	r.mu.RUnlock()
	return withheld || slices.ContainsFunc(crossings, func(c virtualtopic.Crossing) bool {
		state := r.Backlog(c.Rule).State()
		return state != nil && state.Waiting > 0
	})
}

// IsReverseBridge reports whether a client is that of some remote.
func (r *Router) IsReverseBridge(clientID string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.topology.RemotesOf(clientID)) > 0
}

// IsLink reports whether a client is that of another vtmq.
func (r *Router) IsLink(clientID string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.topology.Links()[clientID] != ""
}

// IsLinkedBack reports whether a remote is a vtmq that has a link to this broker.
func (r *Router) IsLinkedBack(remote string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.topology.IsLinkedBack(remote)
}

// SetRemoteSession takes what a link has found out about its remote. That is seldom news.
func (r *Router) SetRemoteSession(record storage.RemoteSession, traffic *remotes.ReverseTraffic) {
	r.mu.RLock()
	known := r.topology.Knows(record)
	if r.mu.RUnlock(); known {
		return
	}
	r.mu.Lock()
	defer r.unlock()
	r.topology.SetSession(record, traffic)
	r.changed(change{everything: true})
}

// ReachesTopics reports whether the plan's messages come to some topic, as they are or through a rule that may make others of them.
func (pl *Plan) ReachesTopics() bool { return len(pl.Topics) > 0 || len(pl.Republishes()) > 0 }

// RemoteLabel names a remote as a publisher in the graph of traffic.
func RemoteLabel(remote string) string { return "(remote) " + remote }
