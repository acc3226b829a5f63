package broker

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// A queue is worth a warning from this size or length, or from a tenth of the store's room.
	warnQueueBytes  = 32 << 20
	warnQueueLength = 100_000
	maxQueuesWarned = 5
	// So many sessions are worth a warning if their clients are away, and a tenth as many if they have been for long.
	warnOfflineSessions = 10_000
	longOffline         = 7 * 24 * time.Hour
	// warningReminder is how often the log repeats a warning.
	warningReminder = time.Hour
)

// A Warning is something that will hurt if it goes on, with the command that cures it.
type Warning struct {
	// About is the name of a queue, or "sessions".
	About string `json:"about"`
	Text  string `json:"text"`
	Cure  string `json:"cure"`
}

// A queueState is the backlog of a session, a $share group or a rule.
type queueState struct {
	name   string
	length int
	bytes  int64
	// rule is set for a split, push or proxy, and session for a client. A $share group has neither.
	rule    *virtualtopic.Rule
	session *resident
}

func (q queueState) warning() Warning {
	w := Warning{About: clip(q.name)}
	owner := w.About
	switch {
	case q.rule != nil:
		w.Cure = fmt.Sprintf("vtmq remove %s --discard=%d  # or see 'vtmq rules' for why it waits", q.rule.ID(), q.length)
	case q.session == nil:
		w.Cure = "vtmq clients --connected=false  # connect one of the group's members, or kick them all"
	case q.session.Online():
		owner, w.Cure = "the slow client "+owner, kickCommand(q.name)
	default:
		owner, w.Cure = "the offline client "+owner, kickCommand(q.name)
	}
	w.Text = fmt.Sprintf("the queue of %s holds %d messages, %s", owner, q.length, humanize.Bytes(uint64(q.bytes)))
	return w
}

// kickCommand ends one client's session and no other, even once that has gone.
func kickCommand(clientID string) string {
	if strings.Contains(clientID, "*") {
		return "vtmq kick --exact -- " + shellescape.Quote(clientID)
	}
	return "vtmq kick -- " + shellescape.Quote(clientID)
}

// largestQueues lists the first few that are not empty.
func (b *Broker) largestQueues() (queues []queueState) {
	b.eachQueue(func(q queueState) {
		if q.length > 0 {
			queues = append(queues, q)
		}
	})
	return page.Of(queues, maxQueuesWarned, func(queueState) bool { return true }, func(a, b queueState) int {
		return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(a.name, b.name))
	}).Items
}

// Warnings lists what threatens the store's room or slows publishers. Its cost grows with the number of sessions.
func (b *Broker) Warnings() []Warning {
	warnings, longFrom := []Warning{}, b.store.LongQueue()
	for _, q := range b.largestQueues() {
		if isRefused := longFrom > 0 && q.bytes >= longFrom; isRefused || q.bytes >= min(warnQueueBytes, b.store.Room()/10) || q.length >= warnQueueLength {
			w := q.warning()
			if isRefused {
				w.Text += "; the store is nearly full, so messages for it are refused"
			}
			warnings = append(warnings, w)
		}
	}
	offline, abandoned, longAgo := 0, 0, time.Now().Add(-longOffline)
	b.lifeMu.Lock()
	for _, r := range b.residents {
		if r.client == nil && !r.ended {
			if offline++; r.record.Left.Before(longAgo) {
				abandoned++
			}
		}
	}
	b.lifeMu.Unlock()
	if offline >= warnOfflineSessions || abandoned >= warnOfflineSessions/10 {
		warnings = append(warnings, Warning{
			About: "sessions", Cure: "vtmq kick '*' --offline-for 7d  # or a shorter time; limits.session_expiry ends them by itself",
			Text: fmt.Sprintf("%d sessions are offline, %d of them for 7 days or more; a message is stored for each that subscribes to it, which slows every publisher", offline, abandoned),
		})
	}
	return warnings
}

// queueUpkeep deletes expired messages from the queues that nobody reads, and logs new warnings.
type queueUpkeep struct {
	broker *Broker
	next   time.Time
	logged map[string]time.Time // by About
}

func (u *queueUpkeep) run() {
	b, began := u.broker, time.Now()
	if began.Before(u.next) {
		return
	}
	warnings := b.Warnings()
	// Going through very many sessions takes at most a hundredth of a core.
	u.next = began.Add(100 * time.Since(began))
	maps.DeleteFunc(u.logged, func(_ string, at time.Time) bool { return began.Sub(at) > warningReminder })
	for _, w := range warnings {
		if _, said := u.logged[w.About]; !said {
			u.logged[w.About] = began
			b.log.Warn(w.Text, "cure", w.Cure)
		}
	}

	residents, pools := b.queueOwners()
	expire := func(some func(nowMilli int64) bool) {
		for b.checkNotStopping() == nil && some(time.Now().UnixMilli()) {
		}
	}
	for _, r := range residents {
		if !r.Online() {
			expire(r.Expire)
		}
	}
	for _, p := range pools {
		expire(p.Expire)
	}
}
