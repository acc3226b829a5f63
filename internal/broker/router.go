package broker

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A watchedRoute is one that a service has cached.
type watchedRoute struct {
	plan *plan
	// counted stands for the messages that the broker hears of only in reports.
	counted *plan
	division
	// early is set while it relays only for a subscriber that is about to come.
	early bool
	floor uint64
	stale *staleness // nil until the service has been told
	used  time.Time
}

// A staleness is when a service was told that some routes have changed.
type staleness struct {
	review, notice uint64
	trustedUntil   time.Time
}

// planRoute plans for a message of which nothing is known.
func (p *publisher) planRoute(name string) *plan {
	p.subject.Begin(&message.Message{}, p.who.ID, p.who.User)
	return p.makePlan(name)
}

// Route says how the caller's messages on a name travel. A service also gets grants, and is told when the route changes.
func (b *Broker) Route(caller Caller, name string) (*route.Route, error) {
	if err := topic.CheckName(name); err != nil {
		return nil, fmt.Errorf("topic %q: %w", clip(name), err)
	}
	d, planner, from := &b.directory, &publisher{broker: b, who: caller.Client}, netip.Addr{}
	var s *service
	if c := caller.connection; c != nil {
		s, from = c.service, c.request.Source
	} else {
		planner.who.ID = SomeClient
	}
	if pl := planner.planRoute(name); s != nil && pl.way == direct && pl.refusal == nil && len(pl.asked) == 0 {
		planner.see(pl, nil) // the catalogue may never see a message
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	// Numbered before the plan is made, a grant falls under any floor that a later change raises.
	floor := d.floor.Load()
	number := d.grants.Add(1)
	pl := planner.planRoute(name)
	if pl.refusal != nil && len(pl.asked) == 0 {
		return nil, pl.refusal
	}
	watched := &watchedRoute{plan: pl, division: b.divide(pl, from), floor: floor, used: time.Now()}
	if d.stopping.Load() {
		return nil, ErrStopping
	}
	if s != nil {
		if s.heard = watched.used; !watched.relay && s.mustRelay(pl) {
			watched.relay, watched.early = true, true
		}
	}
	r := &route.Route{Topics: []string{}, Peers: []route.Peer{}, Groups: []route.Group{}, Relay: watched.relay}
	for _, t := range pl.topics {
		if len(pl.asked) == 0 && (caller.Operator || b.reader(caller.Client).May(t.Actual()) || t.Actual() == name) {
			r.Topics = append(r.Topics, t.Actual())
		}
	}
	peer := func(h hop) route.Peer {
		p := route.Peer{Client: h.service.client.ID, Address: h.address, Key: h.service.key, Weight: h.weight}
		grant := route.Grant{Number: number, To: h.service.key}
		for _, e := range h.deliveries {
			p.As, grant.Copies = append(p.As, e.Name), append(grant.Copies, route.Copy{As: e.Name, Subscription: cmp.Or(e.SubscriptionIDs...)})
		}
		if s != nil {
			grant.From = s.key
			p.Grant = route.Sign(d.issuer, grant)
			s.link(h.service)
		}
		return p
	}
	for _, h := range watched.peers {
		r.Peers = append(r.Peers, peer(h))
	}
	for _, g := range watched.groups {
		group := route.Group{ID: g.id}
		for _, h := range g.members {
			group.Members = append(group.Members, peer(h))
		}
		if s != nil && len(s.groups) < route.MaxRoutes {
			s.groups[g.id] += 0
		}
		r.Groups = append(r.Groups, group)
	}
	if s != nil {
		s.watch(name, watched)
	}
	return r, nil
}

func (s *service) link(to *service) {
	if id := to.client.ID; s.to[id] == nil && s.client.broker.directory.services[s.client.ID] == s {
		link := new(directLink)
		s.to[id], to.from[s.client.ID] = link, link
	}
}

// watch keeps a route current. A service that asks for more than it can cache is told to forget those it has used least.
func (s *service) watch(name string, r *watchedRoute) {
	if s.routes[name] = r; len(s.routes) <= 2*route.MaxRoutes {
		return
	}
	names := make([]string, 0, len(s.routes))
	for name := range s.routes {
		names = append(names, name)
	}
	slices.SortFunc(names, func(a, b string) int { return s.routes[a].used.Compare(s.routes[b].used) })
	names = names[:route.MaxRoutes]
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

func (b *Broker) wakeRouter() {
	if b.directory.count.Load() > 0 {
		wake(b.routerCall)
	}
}

// recheckRoutes has the routes reviewed again in a while.
func (b *Broker) recheckRoutes() {
	const after = 250 * time.Millisecond
	if d := &b.directory; !d.recheck.Swap(true) {
		time.AfterFunc(after, func() {
			d.recheck.Store(false)
			b.wakeRouter()
		})
	}
}

// reviewRoutes tells the services which of their routes have changed.
func (b *Broker) reviewRoutes() (more bool) {
	d := &b.directory
	var pub session.Publication
	defer pub.Out.Flush()
	d.mu.Lock()
	defer d.mu.Unlock()
	floor := d.floor.Load()
	d.reviews++
	for _, s := range d.services {
		var stale []string
		var told *staleness
		for name, r := range s.routes {
			if r.stale == nil && (r.floor != floor || s.changed(r, d.version != d.told.version)) {
				if told == nil {
					told = &staleness{review: d.reviews, trustedUntil: s.heard.Add(route.TrustPeriod)}
				}
				r.stale, stale = told, append(stale, name)
			}
		}
		if d.stopping.Load() {
			return false
		}
		if s.notifyStale(stale, &pub); told != nil {
			told.notice = s.notices
		}
		if floor != d.told.floor && s.address != "" {
			s.notify(route.Notice{MinGrant: floor}, &pub)
		}
	}
	d.told.version, d.told.floor = d.version, floor
	b.releaseNewSubscribers(&pub)
	return false
}

// changed reports whether a route is no longer the one that the service has.
func (s *service) changed(r *watchedRoute, servicesChanged bool) bool {
	if !s.planner.valid(r.plan) {
		if r.plan, r.counted = s.planner.planRoute(r.plan.name), nil; r.plan.refusal != nil && len(r.plan.asked) == 0 {
			return true
		}
	} else if !servicesChanged && !r.early && r.plan.own.steered == nil && r.plan.others.steered == nil {
		// Only a group depends on who is connected, and on its backlog.
		return !r.relay && s.mustRelay(r.plan)
	}
	now := s.planner.broker.divide(r.plan, s.client.request.Source)
	r.early = !now.relay && s.mustRelay(r.plan)
	now.relay = now.relay || r.early
	if !now.same(r.division) {
		return true
	}
	r.division = now
	return false
}

// count adds a report to the links, the rules and the record of old names.
func (s *service) count(report route.Report) {
	const most = 1 << 40 // so that no report can make a count wrap round
	b, r := s.planner.broker, s.routes[report.Topic]
	for _, sent := range report.Sent {
		if sent.Count > most || sent.Count < -most {
			continue
		}
		// Messages that were given back may have been in an earlier report, so a count can be negative.
		if link := s.to[sent.Client]; link != nil {
			link.add(max(sent.Count, -link.messages))
		}
		before, serves := s.groups[sent.Group]
		if !serves || r == nil {
			continue
		}
		count := max(sent.Count, -before)
		s.groups[sent.Group] += count
		for _, a := range []*audience{&r.plan.own, &r.plan.others} {
			for _, g := range cmp.Or(a.steered, &steered{}).groups {
				if g.id() == sent.Group {
					g.pools[0].Counters.Accepted.Add(count)
					g.pools[0].Counters.Delivered.Add(count)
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
		r.counted = &plan{name: r.plan.name, topics: r.plan.topics, rules: r.plan.rules, renamings: r.plan.renamings}
	}
	if report.NoReceiver {
		b.shared.Drops.Add(message.DropNoSubscriber, s.client.ID, report.Topic, int(report.Unrelayed))
	}
	s.planner.noteNames(r.counted)
	r.counted.uncounted, s.planner.used = report.Unrelayed, append(s.planner.used, r.counted)
	s.planner.flush()
}

// directLinks says which clients a publisher would reach directly by a plan, and how many messages it has sent each.
func (b *Broker) directLinks(who virtualtopic.Client, pl *plan) map[string]int64 {
	d := &b.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.services[who.ID]
	if s == nil {
		return nil
	}
	division, links := b.divide(pl, s.client.request.Source), map[string]int64{}
	hops := division.peers
	for _, g := range division.groups {
		hops = append(hops, g.members...)
	}
	for _, h := range hops {
		links[h.service.client.ID] = cmp.Or(s.to[h.service.client.ID], &directLink{}).messages
	}
	return links
}
