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

// A fixture is an Egress with a real store and outlets, and a stand-in for the broker.
type fixture struct {
	*Egress
	t     *testing.T
	store *storage.Store
	log   *slog.Logger
	local *fakeInbound
	count uint64 // of rules and messages
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	r := &fixture{t: t, log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	var err error
	r.store, err = storage.Open(storage.Options{Dir: t.TempDir(), MaxMessage: 1 << 20, Log: r.log})
	st.Must(t, err)
	_, err = r.store.Load()
	st.Must(t, err)
	r.local = &fakeInbound{store: r.store, retained: map[string]string{}}
	r.open()
	t.Cleanup(func() {
		r.Close()
		st.Must(t, r.store.Close())
	})
	return r
}

func (r *fixture) open() {
	r.Egress = New(Options{
		Identity: identity, Version: "test", Store: r.store, MaxPacketSize: 100_000, Log: r.log,
		OpenInbound: func(string) outlet.Inbound { return r.local },
	})
}

func (r *fixture) remote(address string, v wire.Version) {
	remotes, err := LoadRemotes(map[string]Remote{"far": {URLs: []string{address}, Protocol: v}})
	st.Must(r.t, err)
	r.SetRemotes(remotes)
}

func (r *fixture) rule(spec virtualtopic.Spec) *virtualtopic.Rule {
	r.t.Helper()
	r.count++
	spec.Owner, spec.Lineage = virtualtopic.ByOperator, r.count
	rule, err := virtualtopic.Compile(spec, r.count)
	st.Must(r.t, err)
	return rule
}

func (r *fixture) exit(rule *virtualtopic.Rule) outlet.OutboundRule {
	return outlet.OutboundRule{Rule: rule, Outlet: outlet.Open(outlet.Options{
		Store: r.store, Drops: new(message.Drops), Log: r.log, Counts: storage.RuleCounts{Lineage: rule.Lineage},
	})}
}

func (r *fixture) proxyRule(from, to string) *virtualtopic.Rule {
	return r.rule(virtualtopic.Spec{Kind: virtualtopic.Proxy, From: from, To: []string{to}, Remote: "far"})
}

func (r *fixture) proxy(filter string) outlet.OutboundRule {
	return r.exit(r.proxyRule(filter, filter))
}

func (r *fixture) carry(rules ...outlet.OutboundRule) { r.SetRules(rules)() }

func (r *fixture) add(outbound outlet.OutboundRule, name string, m message.Message) {
	r.count++
	outbound.Outlet.Append(storage.Entry{Envelope: message.Envelope{Name: name}, Body: storage.NewBody(&m), Stamp: r.count})
}

func (r *fixture) send(outbound outlet.OutboundRule, name string, payloads ...string) {
	for _, payload := range payloads {
		r.add(outbound, name, message.Message{Payload: []byte(payload), QoS: message.AtLeastOnce})
	}
}

func (r *fixture) wantCounts(outbound outlet.OutboundRule, want message.Counts) {
	r.t.Helper()
	want.Accepted = want.Delivered + want.Waiting + want.SetAside + want.Dropped
	for deadline := time.Now().Add(harness.Timeout); outbound.Outlet.Counts() != want; time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("the counts are %+v, want %+v; trouble: %q", outbound.Outlet.Counts(), want, outbound.Outlet.Trouble())
		}
	}
}

func (r *fixture) wantTrouble(outbound outlet.OutboundRule, part string) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprintf("the trouble %q", part), func() bool {
		trouble := outbound.Outlet.Trouble()
		return strings.Contains(trouble, part) && (part == "") == (trouble == "")
	})
}

func (r *fixture) causes(outbound outlet.OutboundRule) string {
	r.t.Helper()
	var causes strings.Builder
	for seq := uint64(1); seq != 0; {
		refused, next, err := outbound.Outlet.ListAside(seq, 100)
		st.Must(r.t, err)
		for _, one := range refused {
			causes.WriteString(one.Cause + "\n")
		}
		seq = next
	}
	return causes.String()
}

// wantEvents requires that the local subscribers are told exactly this next.
func (r *fixture) nextEvents(atLeast int) (got []string) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprintf("%d events", atLeast), func() bool {
		r.local.with(func() { got, r.local.events = append(got, r.local.events...), nil })
		return len(got) >= atLeast
	})
	return got
}

func (r *fixture) wantEvents(want ...string) {
	r.t.Helper()
	harness.EqualSlices(r.t, "events", r.nextEvents(len(want)), want)
}

func (r *fixture) wantRetained(want map[string]string) {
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

// A fakeInbound stands for the broker, and records what comes in from a remote.
type fakeInbound struct {
	store *storage.Store

	mu       sync.Mutex
	events   []string
	last     message.Message
	retained map[string]string
	carried  []string
	full     bool
	session  storage.RemoteSession
}

func (l *fakeInbound) with(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

func (l *fakeInbound) Publish(name string, m *message.Message) (storage.Ticket, error) {
	return l.take(name+" "+string(m.Payload), name, m)
}

func (l *fakeInbound) PublishRetained(name string, m *message.Message) (storage.Ticket, error) {
	var same bool
	if l.with(func() { same = l.retained[name] == string(m.Payload) }); same {
		return 0, nil
	}
	return l.take("replay "+name+" "+string(m.Payload), name, m)
}

func (l *fakeInbound) take(event, name string, m *message.Message) (ticket storage.Ticket, err error) {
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

func (l *fakeInbound) StoreRetained(name string, m *message.Message) bool {
	l.with(func() {
		if l.retained[name] = string(m.Payload); len(m.Payload) == 0 {
			delete(l.retained, name)
		}
	})
	return true
}

func (l *fakeInbound) Retained(rule *virtualtopic.Rule) (names []string) {
	l.with(func() { names = slices.Collect(maps.Keys(l.retained)) })
	return slices.DeleteFunc(names, func(name string) bool { return !topic.Overlap(rule.RemoteFilter(), name) })
}

func (l *fakeInbound) QueueRetained(name string) {
	l.with(func() { l.carried = append(l.carried, name) })
}

func (l *fakeInbound) RemoteName(string) string { return "" }
func (l *fakeInbound) LocalName(string) string  { return "" }

func (l *fakeInbound) Session() (session storage.RemoteSession) {
	l.with(func() { session = l.session })
	return session
}

func (l *fakeInbound) SaveSession(session storage.RemoteSession) storage.Ticket {
	l.with(func() { l.session = session })
	return l.store.Latest()
}

func (l *fakeInbound) SetDownstream(text string) string {
	l.with(func() { l.events = append(l.events, fmt.Sprint("reaches ", strings.Fields(text))) })
	return ""
}

func (l *fakeInbound) SetState(outlet.LinkState)              {}
func (l *fakeInbound) AskBridges() []string                   { return nil }
func (l *fakeInbound) Answered(string, func(string))          {}
func (l *fakeInbound) ExpectFromReverseBridge(string, []byte) {}
func (l *fakeInbound) IsLinkedBack() bool                     { return false }
func (l *fakeInbound) ReverseWrites() []string                { return nil }

func (l *fakeInbound) Flush() {}
func (l *fakeInbound) Close() {}
