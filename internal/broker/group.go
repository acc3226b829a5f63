package broker

import (
	"sync"
	"sync/atomic"
)

// A group is a shared subscription.
type group struct {
	members []target
	turn    *atomic.Uint64
}

// next is the member whose turn it is among those online. With none online, they all take turns.
func (g *group) next() *target {
	for range g.members {
		if member := g.take(); member.session.Online() {
			return member
		}
	}
	// Other publishers may have taken the turns of those online.
	for i := range g.members {
		if g.members[i].session.Online() {
			return &g.members[i]
		}
	}
	return g.take()
}

func (g *group) take() *target { return &g.members[g.turn.Add(1)%uint64(len(g.members))] }

// turns are the counters of the groups that one client is the first member of.
type turns struct {
	mu    sync.Mutex
	byKey map[string]*atomic.Uint64
}

func (t *turns) of(key string) *atomic.Uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byKey == nil {
		t.byKey = map[string]*atomic.Uint64{}
	}
	if t.byKey[key] == nil {
		t.byKey[key] = new(atomic.Uint64)
	}
	return t.byKey[key]
}

func (t *turns) reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byKey = nil
}
