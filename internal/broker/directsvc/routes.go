package directsvc

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/broker/worker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A cachedRoute is one that a service has been given, and may still send by.
type cachedRoute struct {
	plan *routing.Plan
	// counted stands for the messages that the broker hears of only in reports.
	counted *routing.Plan
	directPlan
	// relaysEarly is set while it relays only for a subscriber that is about to come.
	relaysEarly bool
	minGrant    uint64
	stale       *staleNotice // nil until the service has been told
	used        time.Time
}

// A staleNotice records that a service was told that some routes have changed.
type staleNotice struct {
	review, number uint64
	trustedUntil   time.Time
}

// planRoute plans for a message of which nothing is known.
func planRoute(p *routing.Planner, name string) *routing.Plan {
	p.Begin(&message.Message{})
	return p.NewPlan(name)
}

func refusesAll(pl *routing.Plan) bool { return pl.Refusal != nil && !pl.IsConditional() }

// Route says how a publisher's messages on a name travel. Only an operator is shown topics that it may not read. c is
// nil if the caller is no MQTT client. A service also gets grants, and is told when the route changes.
func (d *Directory) Route(c *Client, caller virtualtopic.Client, isOperator bool, name string) (*route.Route, error) {
	if err := topic.CheckName(name); err != nil {
		return nil, fmt.Errorf("topic %q: %w", message.Clip(name), err)
	}
	var s *service
	var source netip.Addr
	planner := d.options.Router.NewPlanner(caller)
	if c != nil {
		s, source = c.service, c.Source
	} else {
		planner.Who.ID = routing.SomeClient
	}
	if pl := planRoute(&planner, name); s != nil && pl.Kind == routing.Fixed && pl.Refusal == nil && !pl.IsConditional() {
		planner.Observe(pl, nil) // the catalogue may never see a message
	}

	for attempt := 1; ; attempt++ {
		planned, err := d.plan(&planner, name)
		if err != nil {
			return nil, err
		}
		r := &route.Route{Topics: []string{}, Peers: []route.Peer{}, Groups: []route.Group{}}
		for _, t := range planned.Topics {
			if !planned.IsConditional() && (t.Actual() == name || isOperator || d.options.Router.Reader(caller).May(t.Actual())) {
				r.Topics = append(r.Topics, t.Actual())
			}
		}
		if recorded := d.record(r, s, source, planned, attempt == maxAttempts); d.stopped.Load() {
			return nil, worker.ErrStopping
		} else if recorded {
			return r, nil
		}
	}
}

// maxAttempts is how often a route is planned while new subscribers keep coming. After that it relays until the next review.
const maxAttempts = 3

// A plannedRoute is what the router has said of a route, with the Directory's counters from before it was asked.
type plannedRoute struct {
	*routing.Plan
	mustRelay                                  bool
	grant, minGrant, reviews, subscribersAdded uint64
}

func (d *Directory) plan(planner *routing.Planner, name string) (plannedRoute, error) {
	d.mu.Lock()
	// The grant is numbered before the plan is made, so it falls under any minimum that a later change sets.
	p := plannedRoute{minGrant: d.minGrant.Load(), grant: d.grants.Add(1), reviews: d.reviews, subscribersAdded: d.subscribersAdded}
	subscribers := slices.Collect(maps.Values(d.newSubscribers))
	d.mu.Unlock()
	if p.Plan = planRoute(planner, name); refusesAll(p.Plan) {
		return p, p.Refusal
	}
	p.mustRelay = d.reachOf(p.Plan, subscribers).mustRelay
	return p, nil
}

// record fills in r's receivers, and keeps the route for review unless s is nil. If a subscriber has come since it
// was planned, the plan may leave that out. record then fails, or on the last attempt has the route relay.
func (d *Directory) record(r *route.Route, s *service, source netip.Addr, p plannedRoute, isLast bool) bool {
	d.mu.Lock()
	defer d.unlockAndSend()
	overtaken := s != nil && d.subscribersAdded != p.subscribersAdded
	if overtaken && !isLast {
		return false
	}
	cached := &cachedRoute{plan: p.Plan, directPlan: d.directPlanOf(p.Plan, source), minGrant: p.minGrant, used: time.Now()}
	if s != nil && !cached.relay && (p.mustRelay || overtaken) {
		cached.relay, cached.relaysEarly = true, true
	}
	r.Relay = cached.relay
	for _, to := range cached.peers {
		r.Peers = append(r.Peers, d.grant(s, to, p.grant))
	}
	for _, g := range cached.groups {
		group := route.Group{ID: g.id}
		for _, to := range g.members {
			group.Members = append(group.Members, d.grant(s, to, p.grant))
		}
		if s != nil && len(s.groups) < route.MaxRoutes {
			s.groups[g.id] += 0
		}
		r.Groups = append(r.Groups, group)
	}
	if s != nil {
		s.lastHeard = cached.used
		// A review that has begun meanwhile may be the one for a change that this plan lacks.
		if d.addRoute(s, cached); overtaken || d.reviews != p.reviews {
			d.Wake()
		}
	}
	return true
}

// grant describes a peer. Unless from is nil, it adds a signed grant, and a link to count messages on.
func (d *Directory) grant(from *service, to peer, number uint64) route.Peer {
	p := route.Peer{Client: to.service.ID, Address: to.address, Key: to.service.key, Weight: to.weight}
	grant := route.Grant{Number: number, To: to.service.key}
	for _, e := range to.deliveries {
		p.As, grant.Copies = append(p.As, e.Name), append(grant.Copies, route.Copy{As: e.Name, Subscription: cmp.Or(e.SubscriptionIDs...)})
	}
	if from == nil {
		return p
	}
	grant.From = from.key
	if p.Grant = route.Sign(d.issuer, grant); from.to[p.Client] == nil && d.services[from.ID] == from {
		l := new(link)
		from.to[p.Client], to.service.from[from.ID] = l, l
	}
	return p
}

// addRoute keeps a route for review. A service that asks for more than it can cache is told to forget those that it has used least.
func (d *Directory) addRoute(s *service, r *cachedRoute) {
	if s.routes[r.plan.Name] = r; len(s.routes) <= 2*route.MaxRoutes {
		return
	}
	names := slices.SortedFunc(maps.Keys(s.routes), func(a, b string) int { return s.routes[a].used.Compare(s.routes[b].used) })[:route.MaxRoutes]
	for _, name := range names {
		delete(s.routes, name)
	}
	d.notifyStale(s, names)
}

func (d *Directory) notifyStale(s *service, names []string) {
	const perNotice = 256
	for some := range slices.Chunk(names, perNotice) {
		s.notices++
		d.notify(s, route.Notice{Stale: some, Number: s.notices})
	}
}

// reportedMessages are some that went by a plan, and that the broker has not seen.
type reportedMessages struct {
	plan  *routing.Plan
	count int64
}

// countReport adds the messages that a service has sent directly to the links and groups. It returns those that the rules have yet to count.
func (d *Directory) countReport(s *service, report route.Report) (unrelayed reportedMessages) {
	const most = 1 << 40 // so that no report can make a count wrap round
	r := s.routes[report.Topic]
	for _, sent := range report.Sent {
		if sent.Count > most || sent.Count < -most {
			continue
		}
		// Messages that were given back may have been in an earlier report, so a count can be negative.
		if l := s.to[sent.Client]; l != nil {
			l.add(max(sent.Count, -l.messages))
		}
		before, serves := s.groups[sent.Group]
		if !serves || r == nil {
			continue
		}
		count := max(sent.Count, -before)
		s.groups[sent.Group] += count
		for a := range r.plan.Audiences() {
			for _, g := range a.Dynamic().Groups {
				if g.ID() == sent.Group {
					g.Queues[0].Counters.Accepted.Add(count)
					g.Queues[0].Counters.Delivered.Add(count)
				}
			}
		}
	}
	if r == nil {
		return unrelayed
	}
	if r.used = time.Now(); report.Unrelayed <= 0 || report.Unrelayed > most {
		return unrelayed
	}
	if r.counted == nil {
		r.counted = r.plan.ForCounting()
	}
	if report.NoReceiver {
		d.options.Drops.Add(message.DropNoSubscriber, s.ID, report.Topic, int(report.Unrelayed))
	}
	return reportedMessages{r.counted, report.Unrelayed}
}

// count adds messages to the rules and the record of old names.
func (s *service) count(reported []reportedMessages) {
	for _, m := range reported {
		s.planner.NoteOldNames(m.plan)
		s.planner.Count(m.plan, m.count)
		s.planner.Flush()
	}
}
