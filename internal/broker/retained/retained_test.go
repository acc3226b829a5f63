package retained_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/search"
	"github.com/vtmq/vtmq/internal/session"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A fixture is a broker with one publisher.
type fixture struct {
	*brokertest.Broker
	t      *testing.T
	device *brokertest.Client
}

func newFixture(t *testing.T) *fixture {
	b := brokertest.Start(t)
	return &fixture{b, t, b.Connect("device")}
}

func (f *fixture) restart() {
	f.Broker = f.Restart()
	f.device = f.Connect("device")
}

func (f *fixture) publish(name string, m message.Message) {
	f.t.Helper()
	_, err := f.device.Publish(&message.Publish{Name: []byte(name), Message: m})
	st.Must(f.t, err)
}

// set takes names and payloads in turn.
func (f *fixture) set(pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		f.publish(pair[0], message.Message{Payload: []byte(pair[1]), QoS: 1, Retain: true})
	}
}

// forward pins everyone to the new name, so that a wide filter shows which topic has a value.
func (f *fixture) forward(from, to string) string {
	spec := brokertest.Forward(from, to)
	spec.Moved = []string{"*"}
	return f.Make(spec).ID()
}

func (f *fixture) remove(id string) {
	f.t.Helper()
	_, err := f.Admin.ChangeRules(brokertest.Operator, []string{id}, nil)
	st.Must(f.t, err)
}

func (f *fixture) undo() {
	f.t.Helper()
	_, err := f.Admin.Undo(brokertest.Operator, 0)
	st.Must(f.t, err)
}

// served lists what a new subscription is sent, sorted.
func (f *fixture) served(filter string) []string {
	r := f.reader("reader", 0)
	defer r.Close(broker.Disconnect{})
	r.subscribe(filter)
	return slices.Sorted(slices.Values(r.drain()))
}

func (f *fixture) want(what, filter string, want ...string) {
	f.t.Helper()
	st.Equal(f.t, what, f.served(filter), want)
}

// A reader is a client that takes only as many messages as it is told to. It is its own link.
type reader struct {
	*broker.Client
	f       *fixture
	packets chan packet
}

type packet struct {
	line string
	id   uint16
}

func (f *fixture) reader(id string, expiry uint32) *reader {
	r := &reader{f: f, packets: make(chan packet, session.MaxWindow)}
	var err error
	r.Client, err = f.Broker.Broker.Connect(broker.ConnectRequest{ClientID: id, Expiry: expiry, ReceiveMaximum: 100}, &link{packets: r.packets})
	st.Must(f.t, err)
	r.Start()
	return r
}

type link struct {
	brokertest.Link
	packets chan packet
}

func (l *link) Send(e *message.Envelope, m *message.Message, id uint16, _ bool, _ *session.Flusher) session.Outcome {
	l.packets <- packet{e.Name + " " + string(m.Payload), id}
	return session.Sent
}

const marker = "$marker"

func (r *reader) subscribe(filter string) {
	st.Must(r.f.t, r.Subscribe([]message.Subscription{{Filter: filter, QoS: 1}, {Filter: marker + "/" + r.ID, QoS: 1}}, nil, func(broker.SubAck) {}))
}

func (r *reader) next() string {
	select {
	case p := <-r.packets:
		r.Acknowledged(p.id)
		return p.line
	case <-time.After(30 * time.Second):
		r.f.t.Fatal("nothing more is sent")
		return ""
	}
}

// drain takes all that comes before a message which is published now.
func (r *reader) drain() (lines []string) {
	r.f.publish(marker+"/"+r.ID, message.Message{QoS: 1})
	for line := r.next(); !strings.HasPrefix(line, marker); line = r.next() {
		lines = append(lines, line)
	}
	return lines
}

func TestTheNewerValueWinsAndAnUndoBringsTheOtherBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.set("b", "older", "a", "newer")
	f.forward("a", "b")
	f.want("by the new name", "b", "b newer")
	f.set("a", "newest")
	f.want("by both", "#", "b newest")
	f.undo()
	f.want("after an undo", "#", "a newest", "b older")
}

func TestAValueThatIsReplacedUnderAnotherNameStaysReplaced(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.set("a/stored", "replaced")
	f.forward("a/#", "b/#")
	f.set("b/stored", "new", "a/fresh", "replaced", "b/fresh", "new")
	f.undo()
	f.want("after an undo", "#", "b/fresh new", "b/stored new")
}

func TestAnExpiredValueStillDisplacesAnOlderOne(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	expired := message.Message{Payload: []byte("expired"), QoS: 1, Retain: true, Expires: time.Now().UnixMilli() - 1}
	f.set("b", "older")
	f.publish("a", expired)
	f.publish("alone", expired)
	f.forward("a", "b")
	before := f.Stats().Retained
	f.restart() // a start deletes what has expired
	st.Eventually(t, "one value is deleted", func() bool { return f.Stats().Retained == before-1 })
	f.want("during the forward", "#")
	f.undo()
	f.want("after an undo", "#", "b older")
}

func TestADisplacedValueComesBackOnlyWithItsOwnForward(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.set("a/1", "lost", "b/1", "won", "b/2", "lost", "a/2", "won", "c/1", "own")
	f.remove(f.forward("a/#", "b/#"))
	removed := []string{"b/1 won", "b/2 won", "c/1 own"}
	f.want("after the removal", "#", removed...)
	f.forward("a/#", "c/#")
	f.undo()
	f.restart()
	f.want("after the undo of a later forward", "#", removed...)
	f.undo()
	f.want("with the first forward back", "a/#", "a/1 won", "a/2 won")
	f.undo()
	f.want("after its undo", "#", "a/1 lost", "a/2 won", "b/1 won", "b/2 lost", "c/1 own")
}

func TestTheUndoOfALaterForwardLeavesAValueWhereARemovalHasPutIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.set("a", "moved")
	f.remove(f.forward("a", "b"))
	f.forward("b", "a")
	f.undo()
	f.want("after the undo", "#", "b moved")
}

// many sets enough values for several pages, and returns the lines for them under another root, sorted.
func (f *fixture) many(root, seenAs string) (lines []string) {
	for n := range 3000 {
		f.set(fmt.Sprintf("%s/%04d", root, n), "first")
		lines = append(lines, fmt.Sprintf("%s/%04d first", seenAs, n))
	}
	return lines
}

func TestValuesThatAreSetWhileAForwardIsRemovedAreNotLost(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.many("old", "new")
	id := f.forward("old/#", "new/#")
	live := f.ConnectWith(broker.ConnectRequest{ClientID: "live"}, new(brokertest.Link)).Listen("new/#", 0)
	st.Eventually(t, "the values are sent", func() bool { return len(live.Link.Messages()) == 3000 })
	var removing sync.WaitGroup
	removing.Go(func() { f.remove(id) })
	for n := 0; len(f.Inspect.Rules()) > 0; n++ {
		f.set(fmt.Sprintf("old/%04d", n*7%3000), fmt.Sprint(n))
	}
	removing.Wait()
	// The new name keeps the last value that its subscriber has got.
	last := map[string]string{}
	for _, line := range live.Link.Messages() {
		last[line[:len("new/0000")]] = line
	}
	for _, line := range f.served("new/#") {
		st.Equal(t, "a value", line, last[line[:len("new/0000")]])
		delete(last, line[:len("new/0000")])
	}
	st.Equal(t, "topics with no value", len(last), 0)
}

func TestAWideSubscriptionGetsTheValuesOfItsMomentAndThenNewerMessages(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	want := f.many("t", "t")
	r := f.reader("slow", 0)
	r.subscribe("t/#")
	f.set("t/2999", "second", "t/2998", "", "t/new", "second")
	st.Equal(t, "few values wait for a client that takes none", r.Session.Queued() < 2000, true)
	st.Equal(t, "the messages", r.drain(), append(want, "t/2999 second", "t/2998 ", "t/new second"))
}

func TestAPersistentSessionGetsTheRestAfterARestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	want := f.many("t", "t")
	r := f.reader("slow", 60)
	r.subscribe("t/#")
	var got []string
	for range 700 {
		got = append(got, r.next())
	}
	r.Close(broker.Disconnect{})
	f.set("t/2999", "second")
	f.restart()
	f.set("t/2998", "second")
	got = append(got, f.reader("slow", 60).drain()...)
	st.Equal(t, "the messages", got, append(want[:2998], "t/2999 second", "t/2998 second"))
	f.restart()
	st.Equal(t, "the messages after another restart", f.reader("slow", 60).drain(), nil)
}

func TestAStreamOfVeryManySourcesBeginsAgainAfterARestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	want := f.many("t", "t")
	r := f.reader("slow", 60)
	var specs []virtualtopic.Spec
	for _, line := range want {
		name, _, _ := strings.Cut(line, " ")
		specs = append(specs, virtualtopic.Spec{Kind: virtualtopic.Subscribe, Owner: virtualtopic.ByOperator, Client: "slow", Topic: name, As: "mine/" + name})
	}
	f.Make(specs...)
	r.subscribe("mine/#")
	r.next()
	r.Close(broker.Disconnect{})
	f.restart()
	got := f.reader("slow", 60).drain()
	st.Equal(t, "the different values after the restart", len(slices.Compact(slices.Sorted(slices.Values(got)))), len(want))
}

func TestAStreamMissesNothingWhenItsValuesMove(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	want := f.many("old", "new")
	id := f.forward("old/#", "new/#")
	r := f.reader("slow", 0)
	r.subscribe("new/#")
	f.remove(id)
	st.Equal(t, "the values", slices.Compact(slices.Sorted(slices.Values(r.drain()))), want)
}

func TestAStreamFindsValuesThatMoveToANameOfALaterForward(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	want := f.many("old", "new")
	id := f.forward("old/#", "new/#")
	r := f.reader("slow", 0)
	r.subscribe("new/#")
	f.forward("new/#", "third/#")
	f.remove(id)
	st.Equal(t, "the values", slices.Compact(slices.Sorted(slices.Values(r.drain()))), want)
}

func TestAValueThatIsReplacedAtQoS0WhileTheClientIsAwayComesLast(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	want := f.many("t", "t")
	r := f.reader("slow", 60)
	r.subscribe("t/#")
	got := []string{r.next()}
	r.Close(broker.Disconnect{})
	f.set("t/2999", "second")
	f.publish("t/2999", message.Message{Payload: []byte("third"), Retain: true})
	f.restart()
	r = f.reader("slow", 60)
	st.Equal(t, "what was queued", append(got, r.drain()...), append(want[:2999], "t/2999 second"))
	st.Equal(t, "what follows", r.next(), "t/2999 third")
}

func TestSubscribingAgainEndsTheEarlierStream(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	want := f.many("t", "t")
	r := f.reader("slow", 0)
	r.subscribe("t/#")
	r.subscribe("t/#")
	got := r.drain()
	st.Equal(t, "the first stream is cut short", len(got) < 2*len(want), true)
	st.Equal(t, "the second", got[len(got)-len(want):], want)
}

func TestTheTreeShowsEachValueUnderItsActualTopic(t *testing.T) {
	t.Parallel()
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 2))
	for range 150 {
		levels := make([]string, 1+random.IntN(4))
		for i := range levels {
			levels[i] = []string{"a", "b", "c", "v2"}[random.IntN(4)]
		}
		f.set(strings.Join(levels, "/"), "v")
	}
	for _, forward := range [][2]string{{"a/#", "a/v2/#"}, {"b/+/c", "x/+"}, {"b/#", "y/z/#"}, {"c/a/a", "b/b/c"}, {"a/v2/#", "a/v3/#"}, {"v2/+/+", "c/+/+"}} {
		f.forward(forward[0], forward[1])
		var got []string
		var walk func(prefix string)
		walk = func(prefix string) {
			for _, branch := range f.Inspect.Tree(virtualtopic.Client{}, prefix, search.Search{}, nil, 100).Items {
				if branch.Retained != nil {
					got = append(got, branch.Topic+" v")
				}
				if branch.Children && branch.Topic != virtualtopic.System {
					walk(branch.Topic + "/")
				}
			}
		}
		walk("")
		f.want(fmt.Sprint("the topics after ", forward), "#", slices.Sorted(slices.Values(got))...)
	}
}
