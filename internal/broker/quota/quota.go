// Package quota keeps each tenant, user and client within the quota that an operator has set for it.
//
// It refuses connections and messages, and says for how long a publisher is to be left unread. It never waits for
// a rate itself, so no client is held up by another's. While there is no quota it costs a message one atomic load.
package quota

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// burst is how far ahead of its rates a holder may get, after it has been quiet for so long.
	burst = time.Second
	// maxExcess is how far past its rates a holder can get by connections that are read at once as they are replaced.
	maxExcess = time.Minute
	// minPause keeps a fast client from being woken for each message. What it loses by that, it is let off later.
	minPause = 10 * time.Millisecond
)

// A Census tells an Enforcer what the broker holds. Its functions are called with none of the Enforcer's locks held.
type Census struct {
	// Connected visits each connected client.
	Connected func(visit func(virtualtopic.Client))
	// Queued visits each session with the bytes in its queues, and each $share group of a tenant as a client with no ID of its own.
	Queued func(visit func(who virtualtopic.Client, bytes int64))
	// Retained visits each retained value whose publisher is wanted. It reads the disk.
	Retained func(wanted func(virtualtopic.Client) bool, visit func(publisher virtualtopic.Client, bytes int64))
	// Recorded has the bytes in the recordings of each tenant.
	Recorded func() map[virtualtopic.Holder]int64
}

// An Enforcer is safe for concurrent use.
type Enforcer struct {
	census  Census
	inForce atomic.Pointer[ledger] // nil while there is no quota
}

// A ledger has the accounts under one set of quotas. A change of any starts a new one.
type ledger struct {
	quotas *virtualtopic.Quotas
	// hasConnections is set once they have been counted. Only the steps of the registry use it.
	hasConnections   bool
	queued, retained recount

	mu       sync.Mutex // taken before an account's
	accounts map[accountKey]*account
}

// An accountKey has a Holder, or else the quota whose clients share a limit on connections.
type accountKey struct {
	virtualtopic.Holder
	shared *virtualtopic.Rule
}

// An account is what one holder may use, and uses.
type account struct {
	accountKey
	rule   *virtualtopic.Rule
	limits virtualtopic.Limits
	isNew  bool // it has been asked for since the last Forget; the ledger's mu guards it

	mu sync.Mutex
	// connections are exact. queued is the last count, and queuedSince what has been added since, of which most may be gone.
	connections, queued, queuedSince int64
	retained, retainedBytes          int64
	// messagesUntil and bytesUntil are when the rates will have paid for all that was published.
	messagesUntil, bytesUntil time.Time
	sent                      meter
}

// New returns an Enforcer with no quota.
func New(census Census) *Enforcer { return &Enforcer{census: census} }

// Set puts quotas in force, or with nil none.
func (e *Enforcer) Set(quotas *virtualtopic.Quotas) {
	if quotas == nil {
		e.inForce.Store(nil)
	} else {
		e.inForce.Store(&ledger{quotas: quotas, accounts: map[accountKey]*account{}})
	}
}

// InForce reports whether there is any quota.
func (e *Enforcer) InForce() bool { return e.inForce.Load() != nil }

// accountsOf returns those that a client counts for, and opens them if need be.
func (l *ledger) accountsOf(who virtualtopic.Client) (accounts []*account) {
	for _, holder := range who.Holders() {
		rules := l.quotas.For(holder)
		if len(rules) == 0 || holder.Scope == virtualtopic.PerClient && holder.Name == "" {
			continue
		}
		limits := virtualtopic.LimitsOf(rules)
		if holder.Scope == virtualtopic.PerClient && limits.Connections > 0 { // a client has one at most
			rule := rules[slices.IndexFunc(rules, func(r *virtualtopic.Rule) bool { return r.Quota.Connections > 0 })]
			accounts = append(accounts, l.open(accountKey{shared: rule}, rule, virtualtopic.Limits{Connections: limits.Connections}))
			limits.Connections = 0
		}
		if limits != (virtualtopic.Limits{}) {
			accounts = append(accounts, l.open(accountKey{Holder: holder}, rules[0], limits))
		}
	}
	return accounts
}

func (l *ledger) open(key accountKey, rule *virtualtopic.Rule, limits virtualtopic.Limits) *account {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.accounts[key] == nil {
		l.accounts[key] = &account{accountKey: key, rule: rule, limits: limits}
	}
	l.accounts[key].isNew = true
	return l.accounts[key]
}

func (a *account) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

// exceeded does not name the rule, whose number would tell a tenant of the others.
func (a *account) exceeded(format string, limit string) *message.Refusal {
	subject := a.String()
	if a.shared != nil {
		subject = "the clients " + a.shared.Client
	}
	return message.Refuse(message.QuotaExceeded, "quota exceeded: %s may have "+format, subject, limit)
}

// Forget drops the accounts that have nothing in them, so that passing clients leave none. It is called as a step of the registry.
func (e *Enforcer) Forget() {
	l := e.counted()
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for key, a := range l.accounts {
		a.update(func() {
			if a.isNew { // its client may be about to connect
				a.isNew = false
			} else if a.connections+a.queued+a.queuedSince+a.retained == 0 && now.After(a.messagesUntil) && now.After(a.bytesUntil) {
				delete(l.accounts, key)
			}
		})
	}
}
