package inspect

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/page"
)

const (
	// A queue is worth a warning from this size or length, or from a tenth of the store's room.
	warnQueueBytes  = 32 << 20
	warnQueueLength = 100_000
	maxQueuesWarned = 5
	// So many sessions are worth a warning if their clients are away, and a tenth as many if they have been for long.
	warnOfflineSessions = 10_000
	longOffline         = 7 * 24 * time.Hour
)

// A Warning is something that will hurt if it goes on, with the command that cures it.
type Warning struct {
	// About is the name of a queue, or "sessions".
	About string `json:"about"`
	Text  string `json:"text"`
	Cure  string `json:"cure"`
}

func (q queueState) warning() Warning {
	w := Warning{About: message.Clip(q.name)}
	owner, advice := w.About, ""
	switch {
	case q.rule != nil && !q.rule.Kind.HasBacklog():
		w.Cure, advice = fmt.Sprintf("vtmq aside %s --discard=%d", q.rule.ID(), q.length), "; it has set them aside"
	case q.rule != nil:
		w.Cure, advice = fmt.Sprintf("vtmq remove %s --discard=%d", q.rule.ID(), q.length), "; 'vtmq rules' says why it waits"
	case q.session == nil:
		w.Cure, advice = "vtmq clients --connected=false", "; connect one of the group's members, or kick them all"
	case q.session.Online():
		owner, w.Cure = "the slow client "+owner, kickCommand(q.name)
	default:
		owner, w.Cure = "the offline client "+owner, kickCommand(q.name)
	}
	w.Text = fmt.Sprintf("the queue of %s holds %d messages, %s", owner, q.length, humanize.Bytes(uint64(q.bytes))) + advice
	return w
}

// kickCommand ends one client's session and no other, even once that has gone.
func kickCommand(clientID string) string {
	if strings.Contains(clientID, "*") {
		return "vtmq kick --exact -- " + shellescape.Quote(clientID)
	}
	return "vtmq kick -- " + shellescape.Quote(clientID)
}

// kickOfflineCommand picks the longest time for which many sessions have been offline. If that is
// short, their clients may well return, so the command only shows what it would end.
func (in *Inspector) kickOfflineCommand(abandoned int) string {
	const kick = "vtmq kick '*' --offline-for "
	if abandoned >= warnOfflineSessions/10 {
		return kick + "7d"
	}
	for _, age := range []struct {
		text string
		time.Duration
	}{{"1d", 24 * time.Hour}, {"1h", time.Hour}, {"1m", time.Minute}} {
		if _, away := in.o.Registry.Offline(time.Now().Add(-age.Duration)); away >= warnOfflineSessions/10 {
			return kick + age.text + " --dry-run"
		}
	}
	return kick + "0s --dry-run"
}

// largestQueues lists the first few that are not empty.
func (in *Inspector) largestQueues() (queues []queueState) {
	in.eachQueue(func(q queueState) {
		if q.length > 0 {
			queues = append(queues, q)
		}
	})
	return page.Of(queues, maxQueuesWarned, func(queueState) bool { return true }, func(a, b queueState) int {
		return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(a.name, b.name))
	}).Items
}

// asideWarnings are for the rules that have set most aside. Those messages wait until an operator acts.
func (in *Inspector) asideWarnings() (warnings []Warning) {
	var queues []queueState
	for rule, o := range in.o.Router.Outlets() {
		queues = append(queues, queueState{name: rule.ID(), length: int(o.Counts().SetAside)})
	}
	for _, q := range page.Of(queues, maxQueuesWarned, func(q queueState) bool { return q.length > 0 }, func(a, b queueState) int {
		return cmp.Or(cmp.Compare(b.length, a.length), cmp.Compare(a.name, b.name))
	}).Items {
		warnings = append(warnings, Warning{
			About: "set aside by " + q.name, Cure: "vtmq resend " + q.name,
			Text: fmt.Sprintf("the rule %s has set messages aside: %d; 'vtmq aside %[1]s' says why, so that the cause can be mended first; a rule that replaces it has them under its own ID", q.name, q.length),
		})
	}
	return warnings
}

// Warnings lists what threatens the store's room, slows publishers or waits for an operator. Its cost grows with the number of sessions.
func (in *Inspector) Warnings() []Warning {
	warnings := []Warning{}
	for _, q := range in.largestQueues() {
		if isRefused := in.o.Store.FullFor(q.bytes) != nil; isRefused || q.bytes >= min(warnQueueBytes, in.o.Store.Room()/10) || q.length >= warnQueueLength {
			w := q.warning()
			if isRefused {
				w.Text += "; the store is nearly full, so messages for it are refused"
			}
			warnings = append(warnings, w)
		}
	}
	warnings = append(warnings, in.asideWarnings()...)
	offline, abandoned := in.o.Registry.Offline(time.Now().Add(-longOffline))
	if offline >= warnOfflineSessions || abandoned >= warnOfflineSessions/10 {
		warnings = append(warnings, Warning{
			About: "sessions", Cure: in.kickOfflineCommand(abandoned),
			Text: fmt.Sprintf("%d sessions are offline, %d of them for 7 days or more; each takes memory, and keeps the messages that it subscribes to on disk; limits.session_expiry would end them by itself", offline, abandoned),
		})
	}
	return warnings
}
