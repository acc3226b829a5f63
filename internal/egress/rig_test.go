package egress

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

const identity = "abcdefghij"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is an Egress with a real store and outlets, and a stand-in for the broker.
type rig struct {
	*Egress
	t     *testing.T
	store *storage.Store
	log   *slog.Logger
	local *local
	count uint64 // of rules and messages
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	var err error
	r.store, err = storage.Open(storage.Options{Dir: t.TempDir(), MaxMessage: 1 << 20, Log: r.log})
	st.Must(t, err)
	_, err = r.store.Load()
	st.Must(t, err)
	r.local = &local{store: r.store, retained: map[string]string{}}
	r.open()
	t.Cleanup(func() {
		r.Close()
		st.Must(t, r.store.Close())
	})
	return r
}

func (r *rig) open() {
	r.Egress = New(Options{
		Identity: identity, Version: "test", Commits: r.store, MaxPacketSize: 100_000, Log: r.log,
		OpenInlet: func(string) outlet.Inbound { return r.local },
	})
}

func (r *rig) remote(address string, v wire.Version) {
	r.SetRemotes(map[string]Remote{"far": {URL: address, Protocol: v}})
}

func (r *rig) rule(spec virtualtopic.Spec) *virtualtopic.Rule {
	r.t.Helper()
	r.count++
	spec.Owner, spec.Lineage = virtualtopic.ByOperator, r.count
	rule, err := virtualtopic.Compile(spec, r.count)
	st.Must(r.t, err)
	return rule
}

func (r *rig) exit(rule *virtualtopic.Rule) outlet.OutboundRule {
	return outlet.OutboundRule{Rule: rule, Outlet: outlet.Open(outlet.Options{
		Store: r.store, Drops: new(message.Drops), Log: r.log, Counts: storage.RuleCounts{Lineage: rule.Lineage},
	})}
}

func (r *rig) proxyRule(from, to string) *virtualtopic.Rule {
	return r.rule(virtualtopic.Spec{Kind: virtualtopic.Proxy, From: from, To: []string{to}, Remote: "far"})
}

func (r *rig) proxy(filter string) outlet.OutboundRule { return r.exit(r.proxyRule(filter, filter)) }

func (r *rig) carry(rules ...outlet.OutboundRule) { r.SetRules(rules)() }

func (r *rig) add(outbound outlet.OutboundRule, name string, m message.Message) {
	r.count++
	outbound.Outlet.Append(storage.Entry{Envelope: message.Envelope{Name: name}, Body: storage.NewBody(&m), Stamp: r.count})
}

func (r *rig) send(outbound outlet.OutboundRule, name string, payloads ...string) {
	for _, payload := range payloads {
		r.add(outbound, name, message.Message{Payload: []byte(payload), QoS: message.AtLeastOnce})
	}
}

func (r *rig) wantCounts(outbound outlet.OutboundRule, want message.Counts) {
	r.t.Helper()
	want.Accepted = want.Delivered + want.Waiting + want.SetAside + want.Dropped
	for deadline := time.Now().Add(harness.Patience); outbound.Outlet.Counts() != want; time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("the counts are %+v, want %+v; trouble: %q", outbound.Outlet.Counts(), want, outbound.Outlet.Trouble())
		}
	}
}

func (r *rig) wantTrouble(outbound outlet.OutboundRule, part string) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprintf("the trouble %q", part), func() bool {
		trouble := outbound.Outlet.Trouble()
		return strings.Contains(trouble, part) && (part == "") == (trouble == "")
	})
}

func (r *rig) causes(outbound outlet.OutboundRule) string {
	r.t.Helper()
	refused, _, err := outbound.Outlet.ListAside(0, 100)
	st.Must(r.t, err)
	var causes strings.Builder
	for _, one := range refused {
		causes.WriteString(one.Cause + "\n")
	}
	return causes.String()
}

// wantEvents requires that the local subscribers are told exactly this next.
func (r *rig) nextEvents(atLeast int) (got []string) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprintf("%d events", atLeast), func() bool {
		r.local.with(func() { got, r.local.events = append(got, r.local.events...), nil })
		return len(got) >= atLeast
	})
	return got
}

func (r *rig) wantEvents(want ...string) {
	r.t.Helper()
	harness.EqualSlices(r.t, "events", r.nextEvents(len(want)), want)
}

func (r *rig) wantRetained(want map[string]string) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprintf("the retained values %v", want), func() (equal bool) {
		r.local.with(func() { equal = maps.Equal(r.local.retained, want) })
		return equal
	})
}

func numbers(prefix string, n int) (texts []string) {
	for i := range n {
		texts = append(texts, prefix+strconv.Itoa(i))
	}
	return texts
}

// local is the broker's side of an inlet.
type local struct {
	store *storage.Store

	mu       sync.Mutex
	events   []string
	last     message.Message
	retained map[string]string
	carried  []string
	full     bool
	session  storage.RemoteSession
}

func (l *local) with(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

func (l *local) Publish(name string, m *message.Message) (storage.Ticket, error) {
	return l.take(name+" "+string(m.Payload), name, m)
}

func (l *local) PublishRetained(name string, m *message.Message) (storage.Ticket, error) {
	var same bool
	if l.with(func() { same = l.retained[name] == string(m.Payload) }); same {
		return 0, nil
	}
	return l.take("replay "+name+" "+string(m.Payload), name, m)
}

func (l *local) take(event, name string, m *message.Message) (ticket storage.Ticket, err error) {
	l.with(func() {
		if l.full {
			err = errors.New("the store is full")
			return
		}
		l.events, l.last, ticket = append(l.events, event), m.Clone(), l.store.SaveRuleCounts(storage.RuleCounts{Lineage: 1 << 40})
	})
	if err == nil && m.Retain {
		l.StoreRetained(name, m)
	}
	return ticket, err
}

func (l *local) StoreRetained(name string, m *message.Message) {
	l.with(func() {
		if l.retained[name] = string(m.Payload); len(m.Payload) == 0 {
			delete(l.retained, name)
		}
	})
}

func (l *local) Retained(filter string) (names []string) {
	l.with(func() { names = slices.Collect(maps.Keys(l.retained)) })
	return slices.DeleteFunc(names, func(name string) bool { return !topic.Overlap(filter, name) })
}

func (l *local) QueueRetained(name string) {
	l.with(func() { l.carried = append(l.carried, name) })
}

func (l *local) RemoteName(string) string { return "" }
func (l *local) LocalName(string) string  { return "" }

func (l *local) Session() (session storage.RemoteSession) {
	l.with(func() { session = l.session })
	return session
}

func (l *local) SaveSession(session storage.RemoteSession) storage.Ticket {
	l.with(func() { l.session = session })
	return l.store.Latest()
}

func (l *local) SetDownstream(text string) {
	l.with(func() { l.events = append(l.events, fmt.Sprint("reaches ", strings.Fields(text))) })
}

func (l *local) Flush() {}
func (l *local) Close() {}
