package registry

import (
	"time"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A client's own rules outlast its sessions, for a time. So the registry keeps when each owner of such rules was last connected.

// AddOwner starts the clock of a client that is making a rule of its own. It reports whether the
// client is connected under an assigned ID, in which case its rules end with the connection.
func (r *Registry) AddOwner(who virtualtopic.Client) (assigned bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastSeen[who] = time.Time{}
	r.noteSeen(who)
	c := r.connOf(who)
	return c != nil && c.Assigned
}

// IsOwner reports whether a client has a clock.
func (r *Registry) IsOwner(who virtualtopic.Client) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, owns := r.lastSeen[who]
	return owns
}

// RemoveOwner is for a client that has no rule of its own left.
func (r *Registry) RemoveOwner(who virtualtopic.Client) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.lastSeen, who)
	r.options.Store.DeleteLastSeen(who)
}

// OwnersGoneSince lists the owners that have not been connected since some time. It restarts the clocks of those that are connected.
func (r *Registry) OwnersGoneSince(since time.Time) (gone []virtualtopic.Client) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for who, at := range r.lastSeen {
		if r.connOf(who) != nil {
			r.noteSeen(who)
		} else if at.Before(since) {
			gone = append(gone, who)
		}
	}
	return gone
}

// noteSeen restarts a client's clock, if it has one. mu is held.
func (r *Registry) noteSeen(who virtualtopic.Client) {
	if _, owns := r.lastSeen[who]; !owns {
		return
	}
	now := time.Now()
	if c := r.connOf(who); c != nil && c.Assigned {
		now = time.Time{} // so that the rules end at the next start if the broker crashes
	}
	r.lastSeen[who] = now
	r.options.Store.SaveLastSeen(storage.LastSeen{Client: who, At: now})
}

func (r *Registry) connOf(who virtualtopic.Client) *Conn {
	if e := r.entries[who.ID]; e != nil && e.conn != nil && e.conn.Client == who {
		return e.conn
	}
	return nil
}
