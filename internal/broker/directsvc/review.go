package directsvc

import (
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/route"
)

// A review has three steps. It lists the routes and new subscribers under the lock, asks the router about
// them with no lock, and acts on the answers under the lock again. What comes meanwhile is left to the next review.
type review struct {
	number, version, minGrant uint64
	routes                    []reviewedRoute
	subscribers               []*newSubscriber
}

type reviewedRoute struct {
	*cachedRoute
	service *service
	renewed *routing.Plan // nil while the route's own plan is valid
	reach   reach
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

// Review tells the services which of their routes have changed. Only one goroutine calls it, and it never has more to do.
func (d *Directory) Review() (more bool) {
	v, router := d.beginReview(), d.options.Router
	for i := range v.routes {
		r := &v.routes[i]
		pl := r.plan
		if !router.IsValid(pl, r.service.Client) {
			pl = planRoute(new(router.NewPlanner(r.service.Client)), pl.Name)
			r.renewed = pl
		}
		r.reach = d.reachOf(pl, v.subscribers)
	}
	d.finishReview(v)
	return false
}

func (d *Directory) beginReview() review {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reviews++
	v := review{number: d.reviews, version: d.version, minGrant: d.minGrant.Load(), subscribers: slices.Collect(maps.Values(d.newSubscribers))}
	now := time.Now()
	for _, s := range d.services {
		for _, r := range s.routes {
			if r.stale == nil || len(v.subscribers) > 0 && s.mayStillTrust(r, now) {
				v.routes = append(v.routes, reviewedRoute{cachedRoute: r, service: s})
			}
		}
	}
	return v
}

func (d *Directory) finishReview(v review) {
	d.mu.Lock()
	defer d.unlockAndSend()
	v.routes = slices.DeleteFunc(v.routes, func(r reviewedRoute) bool {
		return d.services[r.service.ID] != r.service || r.service.routes[r.plan.Name] != r.cachedRoute
	})
	stale := map[*service][]string{}
	for _, r := range v.routes {
		if r.renewed != nil {
			r.plan, r.counted = r.renewed, nil
		}
		if r.stale == nil && (r.minGrant != v.minGrant || d.hasChanged(r)) {
			stale[r.service] = append(stale[r.service], r.plan.Name)
		}
	}
	if d.stopped.Load() {
		return
	}
	for _, s := range d.services {
		if names := stale[s]; names != nil {
			d.notifyStale(s, names)
			notice := &staleNotice{review: v.number, number: s.notices, trustedUntil: s.lastHeard.Add(route.TrustPeriod)}
			for _, name := range names {
				s.routes[name].stale = notice
			}
		}
		if v.minGrant != d.reviewed.minGrant && s.address != "" {
			d.notify(s, route.Notice{MinGrant: v.minGrant})
		}
	}
	d.reviewed.version, d.reviewed.minGrant = v.version, v.minGrant
	d.releaseNewSubscribers(v)
}

// hasChanged reports whether a route is no longer the one that the service has. mu is held.
func (d *Directory) hasChanged(r reviewedRoute) bool {
	switch {
	case r.renewed != nil && refusesAll(r.plan):
		return true
	case r.renewed == nil && d.version == d.reviewed.version && !r.relaysEarly && r.plan.Own.IsStatic() && r.plan.Others.IsStatic():
		// Only a group depends on who is connected, and on its backlog.
		return !r.relay && r.reach.mustRelay
	}
	now := d.directPlanOf(r.plan, r.service.Source)
	r.relaysEarly = !now.relay && r.reach.mustRelay
	now.relay = now.relay || r.relaysEarly
	if !now.equal(r.directPlan) {
		return true
	}
	r.directPlan = now
	return false
}
