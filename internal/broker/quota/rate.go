package quota

import (
	"time"

	"github.com/vtmq/vtmq/virtualtopic"
)

// A Publisher is one client's view of the quotas. It belongs to one goroutine.
type Publisher struct {
	enforcer    *Enforcer
	who         virtualtopic.Client
	ledger      *ledger
	accounts    []*account
	pausedUntil time.Time
	prepaid     int // the messages that Join has counted against the rates
}

// NewPublisher returns one for a client.
func (e *Enforcer) NewPublisher(who virtualtopic.Client) *Publisher {
	return &Publisher{enforcer: e, who: who}
}

// Renew takes up the quotas in force, and reports whether they are others than before.
func (p *Publisher) Renew() (changed bool) {
	l := p.enforcer.inForce.Load()
	if changed = l != p.ledger; changed {
		if *p = (Publisher{enforcer: p.enforcer, who: p.who, ledger: l}); l != nil {
			p.accounts = l.accountsOf(p.who)
		}
	}
	return changed
}

// Stride is how many messages the client may send before it must hear of a pause, or 0 if it has no rate.
// That is about a twentieth of a second's worth.
func (p *Publisher) Stride() (messages int) {
	const perSecond, usualSize, most = 20, 1 << 10, 1000
	for _, a := range p.accounts {
		for _, limit := range [...][2]int64{{a.limits.Rate, perSecond}, {a.limits.Bandwidth, perSecond * usualSize}} {
			if stride := int(min(max(limit[0]/limit[1], 1), most)); limit[0] > 0 && (messages == 0 || stride < messages) {
				messages = stride
			}
		}
	}
	return messages
}

// Spend counts a message, and returns for how long the client is now to be left unread. That is 0 if it
// is within its rates, or has just been told of nearly as long a pause.
func (p *Publisher) Spend(bytes int) (pause time.Duration) {
	if len(p.accounts) == 0 {
		return 0
	}
	now := time.Now()
	for _, a := range p.accounts {
		a.mu.Lock()
		a.sent.add(now, int64(bytes))
		pause = max(pause, a.spend(now, 1-p.prepaid, bytes))
		a.mu.Unlock()
	}
	if p.prepaid = 0; pause <= 0 || now.Add(pause).Before(p.pausedUntil) {
		return 0
	}
	pause += minPause
	p.pausedUntil = now.Add(pause)
	return pause
}

// excess counts some messages, and returns by how long the client is then past its rates.
func (p *Publisher) excess(messages int) time.Duration {
	now, excess := time.Now(), -burst
	for _, a := range p.accounts {
		a.update(func() { excess = max(excess, a.spend(now, messages, 0)) })
	}
	return excess
}

// MayCatchUp reports whether the client is at or past its rates, but not by so much that more must not be taken at once.
func (p *Publisher) MayCatchUp() bool {
	excess := p.excess(0)
	return -burst/2 < excess && excess < maxExcess
}

// Join returns for how long the first message of a new connection is to wait. If it must wait, it is counted
// now, so that connections that each bring one message take turns.
func (p *Publisher) Join() (pause time.Duration) {
	if p.excess(0) <= 0 {
		return 0
	}
	p.prepaid = 1
	return p.excess(p.prepaid)
}

// spend needs mu.
func (a *account) spend(now time.Time, messages, bytes int) time.Duration {
	return max(spend(&a.messagesUntil, now, messages, a.limits.Rate), spend(&a.bytesUntil, now, bytes, a.limits.Bandwidth))
}

// spend moves on the time by which a rate will have paid for all, and returns how far that is past the burst.
func spend(until *time.Time, now time.Time, amount int, perSecond int64) time.Duration {
	if perSecond == 0 {
		return -burst
	}
	if until.Before(now) {
		*until = now
	}
	*until = until.Add(time.Duration(amount) * time.Second / time.Duration(perSecond))
	return until.Sub(now) - burst
}

// A meter counts what was published in this second, and in the one before.
type meter struct {
	second          int64
	current, latest amount
}

type amount struct{ messages, bytes int64 }

func (m *meter) advance(now time.Time) {
	if second := now.Unix(); second == m.second+1 {
		*m = meter{second: second, latest: m.current}
	} else if second != m.second {
		*m = meter{second: second}
	}
}

func (m *meter) add(now time.Time, bytes int64) {
	m.advance(now)
	m.current.messages++
	m.current.bytes += bytes
}
