package torture

import (
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// willGrace is how long after its start the broker lets clients come back, before it publishes their wills.
const willGrace = 10 * time.Second

// A willOutcome is what has to become of a will.
type willOutcome string

const (
	interrupted willOutcome = "withheld, as its connection lasted until a kill or the end"
	discarded   willOutcome = "withheld after DISCONNECT"
	resumed     willOutcome = "withheld, as its session was resumed within the delay"
	due         willOutcome = "due"
	unsure      willOutcome = "right either way"
)

// A will is a message that a mobile client has left with its CONNECT.
type will struct {
	outcome willOutcome
	delayed bool // for longer than any trial lasts between two connections
	given   time.Time
	run     int64 // of the broker that accepted it, or else -1
}

// withheld is true for a will that must reach nobody.
func (w *will) withheld() bool { return w != nil && w.outcome != due && w.outcome != unsure }

func (c *client) anyWill(login h.Login) *h.Message {
	m := c.anyMessage()
	m.sendings, m.will = 1, &will{outcome: interrupted, given: time.Now(), run: -1}
	var props h.Props
	if m.will.delayed = c.durable && login.Version == h.V5 && c.random.IntN(3) == 0; m.will.delayed {
		props = h.Props{h.WillDelay.Int(3600)}
	}
	c.ledger.enter(m)
	c.wills = append(c.wills, m)
	return &h.Message{Topic: m.topic(), Payload: m.payload(""), QoS: m.qos, Props: props}
}

// leaveWill notes what the end of the client's connection means for its will, if it has one.
func (c *client) leaveWill(f willOutcome) {
	c.ledger.write(func(now tick) {
		for _, m := range c.wills {
			if m.will.outcome = f; c.broker.restarts() == c.conn.kills {
				m.routed.from = now
			}
		}
	})
}

// endWills notes that the broker is done with so many wills, since it has accepted a later connection.
func (c *client) endWills(count int, resumes bool, now tick) {
	for _, m := range c.wills[:count] {
		switch w, killed := m.will, m.will.run != c.conn.kills; {
		case w.delayed && resumes:
			w.outcome = resumed
		case killed && time.Since(w.given) >= willGrace:
			// The client may have come back too late, even for a will that went out just before the kill.
			w.outcome, m.sendings = unsure, 2
		case killed && w.outcome == due:
			w.outcome = unsure
		}
		m.routed.until = now
	}
	c.wills = c.wills[count:]
	for _, m := range c.wills {
		m.will.run = c.conn.kills
	}
}

// settleWills finds the wills that are owed. Nobody waits for one to be synced, so a kill may take it until then.
func settleWills(l *ledger, into counts) {
	for _, m := range l.messages {
		if m.will == nil {
			continue
		}
		f := m.will.outcome
		if m.acknowledged = f == due && l.safeUntil(m.routed) == never; f == due && !m.acknowledged {
			f = unsure
		}
		into.add("wills", string(f))
	}
}
