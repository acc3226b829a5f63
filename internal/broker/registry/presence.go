package registry

import (
	"net/netip"

	"github.com/vtmq/vtmq/virtualtopic"
)

// A Presence says that a client has connected, or has gone. Of one client they come by turns, but for a restart,
// after which a client that has no stored session is never said to have gone.
type Presence struct {
	virtualtopic.Client
	Connected bool
	// Source is not valid for a connection that an earlier run or leader had.
	Source netip.Addr
	Reason string
}

// The reasons that are not the cause of a refusal.
const (
	reasonNew          = "new session"
	reasonResumed      = "resumed session"
	reasonDisconnected = "client disconnected"
	reasonLost         = "connection lost"
	reasonRestart      = "the broker stopped, or lost sight of the client"
)

// announceArrival says nothing of a cluster's connection that has only rejoined. It is part of a step.
func (r *Registry) announceArrival(e *Entry, c *Conn) {
	if !e.present {
		p := Presence{c.Client, true, c.Source, reasonNew}
		if e.present = true; c.SessionPresent {
			p.Reason = reasonResumed
		}
		r.options.OnPresence(p)
	}
}

// announceDeparture is part of a step.
func (r *Registry) announceDeparture(e *Entry, source netip.Addr, reason string) {
	if e.present {
		e.present = false
		r.options.OnPresence(Presence{e.record.Client, false, source, reason})
	}
}

// mayRejoin reports whether a session's connection may still be open at some node of a cluster.
func (e *Entry) mayRejoin() bool { return e.record.Interrupted && e.record.Connection != "" }

// InStep runs work while no connection comes or goes.
func (r *Registry) InStep(work func()) {
	r.stepMu.Lock()
	defer r.stepMu.Unlock()
	work()
}
