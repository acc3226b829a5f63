package routing

import (
	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// rights are an ACL as it was put in force.
type rights struct {
	acl         *access.ACL
	onlyTenants bool
}

// ACL is nil if everyone may do everything with the names that tell nothing of tenants.
func (r *Router) ACL() *access.ACL { return r.ACLFor() }

// ACLFor is nil if everyone may do everything with some names or filters.
func (r *Router) ACLFor(names ...string) *access.ACL {
	now := r.rights.Load()
	if now == nil || now.onlyTenants && !virtualtopic.TellsOfTenants(names...) {
		return nil
	}
	return now.acl
}

// SetACL puts an ACL in force, or with nil none. It must be called again once the Accounts have come into use, or their users have changed.
func (r *Router) SetACL(acl *access.ACL) {
	r.mu.Lock()
	defer r.unlock()
	now := &rights{acl, acl != nil && acl.OnlyGuardsTenants()}
	switch r.rights.Store(now); {
	case acl == nil:
		r.rules.SetAccess(nil)
	case now.onlyTenants:
		r.rules.SetAccess(virtualtopic.TenantsOnly{Access: acl})
	default:
		r.rules.SetAccess(acl)
	}
	r.changed(change{everything: true})
}

// SetAdmission gives a session the rights that its latest login has brought.
func (r *Router) SetAdmission(who virtualtopic.Client, admission *message.Admission) {
	if !r.Accounts.SetAdmission(who, admission) {
		return
	}
	r.mu.Lock()
	defer r.unlock()
	for _, sub := range r.subscriptions.Of(who.ID) {
		r.subscriptionChanged(who, sub)
	}
}

// MayReceive checks a queued delivery again, since rights may have changed while it waited.
func (r *Router) MayReceive(who virtualtopic.Client, e *message.Envelope) bool {
	if replayed, ok := virtualtopic.SplitReplay(e.Name); ok {
		e = &message.Envelope{Name: replayed.Inner, Via: e.Via}
	}
	if r.ACLFor(e.Name, e.Via.Source) == nil {
		return true
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.rules.MayReceive(who, e)
}
