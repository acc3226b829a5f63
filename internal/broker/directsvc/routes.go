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
	"github.com/vtmq/vtmq/internal/session"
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

	d.mu.Lock()
	defer d.mu.Unlock()
	// The grant is numbered before the plan is made, so it falls under any minimum that a later change sets.
	minGrant := d.minGrant.Load()
	number := d.grants.Add(1)
	pl := planRoute(&planner, name)
	if refusesAll(pl) {
		return nil, pl.Refusal
	}
	cached := &cachedRoute{plan: pl, directPlan: d.directPlanOf(pl, source), minGrant: minGrant, used: time.Now()}
	if d.stopped.Load() {
		return nil, worker.ErrStopping
	}
	if s != nil {
		if s.lastHeard = cached.used; !cached.relay && d.mustRelay(pl) {
			cached.relay, cached.relaysEarly = true, true
		}
	}
	r := &route.Route{Topics: []string{}, Peers: []route.Peer{}, Groups: []route.Group{}, Relay: cached.relay}
	for _, t := range pl.Topics {
		if !pl.IsConditional() && (t.Actual() == name || isOperator || d.options.Router.Reader(caller).May(t.Actual())) {
			r.Topics = append(r.Topics, t.Actual())
		}
	}
	for _, to := range cached.peers {
		r.Peers = append(r.Peers, d.grant(s, to, number))
	}
	for _, g := range cached.groups {
		group := route.Group{ID: g.id}
		for _, to := range g.members {
			group.Members = append(group.Members, d.grant(s, to, number))
		}
		if s != nil && len(s.groups) < route.MaxRoutes {
			s.groups[g.id] += 0
		}
		r.Groups = append(r.Groups, group)
	}
	if s != nil {
		s.addRoute(name, cached)
	}
	return r, nil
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
func (s *service) addRoute(name string, r *cachedRoute) {
	if s.routes[name] = r; len(s.routes) <= 2*route.MaxRoutes {
		return
	}
	names := slices.SortedFunc(maps.Keys(s.routes), func(a, b string) int { return s.routes[a].used.Compare(s.routes[b].used) })[:route.MaxRoutes]
	for _, name := range names {
		delete(s.routes, name)
	}
	var pub session.Publication
	s.notifyStale(names, &pub)
	pub.Out.Flush()
}

func (s *service) notifyStale(names []string, pub *session.Publication) {
	const perNotice = 256
	for some := range slices.Chunk(names, perNotice) {
		s.notices++
		s.notify(route.Notice{Stale: some, Number: s.notices}, pub)
	}
}

// reviewSoon has the routes reviewed again in a while.
func (d *Directory) reviewSoon() {
	const after = 250 * time.Millisecond
	if !d.reviewDue.Swap(true) {
		time.AfterFunc(after, func() {
			d.reviewDue.Store(false)
			d.Wake()
		})
	}
}

// Review tells the services which of their routes have changed. It never has more to do.
func (d *Directory) Review() (more bool) {
	var pub session.Publication
	defer pub.Out.Flush()
	d.mu.Lock()
	defer d.mu.Unlock()
	minGrant := d.minGrant.Load()
	d.reviews++
	for _, s := range d.services {
		var stale []string
		var notice *staleNotice
		for name, r := range s.routes {
			if r.stale == nil && (r.minGrant != minGrant || d.hasChanged(s, r)) {
				if notice == nil {
					notice = &staleNotice{review: d.reviews, trustedUntil: s.lastHeard.Add(route.TrustPeriod)}
				}
				r.stale, stale = notice, append(stale, name)
			}
		}
		if d.stopped.Load() {
			return false
		}
		if s.notifyStale(stale, &pub); notice != nil {
			notice.number = s.notices
		}
		if minGrant != d.reviewed.minGrant && s.address != "" {
			s.notify(route.Notice{MinGrant: minGrant}, &pub)
		}
	}
	d.reviewed.version, d.reviewed.minGrant = d.version, minGrant
	d.releaseNewSubscribers(&pub)
	return false
}

// renew gives a route a plan that is valid now, and reports whether that is a new one.
func (s *service) renew(r *cachedRoute) bool {
	if s.planner.IsValid(r.plan) {
		return false
	}
	r.plan, r.counted = planRoute(&s.planner, r.plan.Name), nil
	return true
}

// hasChanged reports whether a route is no longer the one that the service has.
func (d *Directory) hasChanged(s *service, r *cachedRoute) bool {
	switch renewed := s.renew(r); {
	case renewed && refusesAll(r.plan):
		return true
	case !renewed && d.version == d.reviewed.version && !r.relaysEarly && r.plan.Own.IsStatic() && r.plan.Others.IsStatic():
		// Only a group depends on who is connected, and on its backlog.
		return !r.relay && d.mustRelay(r.plan)
	}
	now := d.directPlanOf(r.plan, s.Source)
	r.relaysEarly = !now.relay && d.mustRelay(r.plan)
	now.relay = now.relay || r.relaysEarly
	if !now.equal(r.directPlan) {
		return true
	}
	r.directPlan = now
	return false
}

// countReport adds the messages that a service has sent directly to the links, the rules and the record of old names.
func (d *Directory) countReport(s *service, report route.Report) {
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
		for _, a := range r.plan.Audiences() {
			for _, g := range a.Dynamic().Groups {
				if g.ID() == sent.Group {
					g.Queues[0].Counters.Accepted.Add(count)
					g.Queues[0].Counters.Delivered.Add(count)
				}
			}
		}
	}
	if r == nil {
		return
	}
	if r.used = time.Now(); report.Unrelayed <= 0 || report.Unrelayed > most {
		return
	}
	if r.counted == nil {
		r.counted = r.plan.ForCounting()
	}
	if report.NoReceiver {
		d.options.Drops.Add(message.DropNoSubscriber, s.ID, report.Topic, int(report.Unrelayed))
	}
	s.planner.NoteOldNames(r.counted)
	s.planner.Count(r.counted, report.Unrelayed)
	s.planner.Flush()
}
