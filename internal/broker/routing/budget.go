package routing

import (
	"sync"
	"sync/atomic"
)

const (
	// maxPlans is how many plans one connection keeps.
	maxPlans = 4096
	// maxPlanBytes is about how much memory the plans of all connections take together.
	maxPlanBytes = 64 << 20
	// planShare is how much of that one cache can always claim from the others.
	planShare = maxPlanBytes / 16
)

// A budget bounds the memory of all plan caches. A new plan is always kept, at the cost of
// older ones, which may be another connection's: one that has gone quiet never gives any up by itself.
type budget struct {
	mu     sync.Mutex          // no other lock is taken under it
	caches map[*cache]struct{} // those that have a planSet
	bytes  atomic.Int64
}

// put keeps a plan for a name that has none in the cache.
func (b *budget) put(c *cache, pl *Plan) {
	b.mu.Lock()
	defer b.mu.Unlock()
	set := c.plans.Load()
	if set == nil {
		if b.caches == nil {
			b.caches = map[*cache]struct{}{}
		}
		set, b.caches[c] = new(planSet), struct{}{}
		c.plans.Store(set)
	}
	if set.byName == nil && set.last != nil {
		set.byName = map[string]*Plan{set.last.key: set.last}
	}
	if len(set.byName) >= maxPlans {
		b.evictPlan(set)
	}
	for b.bytes.Load()+pl.cost > maxPlanBytes {
		if !b.makeRoom(c) {
			break
		}
	}
	b.charge(set, pl.cost)
	if set.last = pl; set.byName != nil {
		set.byName[pl.key] = pl
	}
}

// makeRoom empties another cache, picked at random. If c is past its share and larger than that
// one, it gives up a plan of its own instead. makeRoom fails when no plan is left.
func (b *budget) makeRoom(c *cache) bool {
	own := c.plans.Load()
	for other := range b.caches {
		if other == c {
			continue
		}
		if own.bytes > max(planShare, other.plans.Load().bytes) {
			break
		}
		b.evictCache(other)
		return true
	}
	return b.evictPlan(own)
}

// evictPlan gives up a plan at random, if there is one.
func (b *budget) evictPlan(set *planSet) bool {
	for _, pl := range set.byName {
		b.removeFrom(set, pl)
		return true
	}
	return false
}

// evictCache leaves the set itself alone, since its connection may be reading it.
func (b *budget) evictCache(c *cache) {
	if set := c.plans.Swap(nil); set != nil {
		b.charge(set, -set.bytes)
		delete(b.caches, c)
	}
}

// remove takes a plan that get has just returned.
func (b *budget) remove(c *cache, pl *Plan) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if set := c.plans.Load(); set != nil {
		b.removeFrom(set, pl)
	}
}

func (b *budget) removeFrom(set *planSet, pl *Plan) {
	b.charge(set, -pl.cost)
	if delete(set.byName, pl.key); set.last == pl {
		set.last = nil
	}
}

func (b *budget) clear(c *cache) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.evictCache(c)
}

func (b *budget) charge(set *planSet, bytes int64) {
	set.bytes += bytes
	b.bytes.Add(bytes)
}
