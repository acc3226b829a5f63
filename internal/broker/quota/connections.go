package quota

import (
	"strconv"

	"github.com/vtmq/vtmq/virtualtopic"
)

// The functions of this file are called as steps of the registry, so no connection comes or goes meanwhile.

// counted returns the ledger in force, or nil, with its connections counted.
func (e *Enforcer) counted() *ledger {
	l := e.inForce.Load()
	if l != nil && !l.hasConnections {
		l.hasConnections = true
		e.census.Connected(func(who virtualtopic.Client) { l.countConnection(who, 1) })
	}
	return l
}

func (l *ledger) countConnection(who virtualtopic.Client, sign int64) {
	for _, a := range l.accountsOf(who) {
		a.update(func() { a.connections += sign })
	}
}

// Admit refuses a connection that would be one too many.
func (e *Enforcer) Admit(who virtualtopic.Client) (err error) {
	if l := e.counted(); l != nil {
		for _, a := range l.accountsOf(who) {
			a.update(func() {
				if most := a.limits.Connections; most > 0 && a.connections >= most {
					err = a.exceeded("%s connections", strconv.FormatInt(most, 10))
				}
			})
		}
	}
	return err
}

// CountConnection is for one that has just come, or with -1 gone.
func (e *Enforcer) CountConnection(who virtualtopic.Client, sign int64) {
	if l := e.inForce.Load(); l != nil && l.hasConnections {
		l.countConnection(who, sign)
	}
}
