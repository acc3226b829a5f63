package admin_test

import (
	"slices"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func wantRules(t *testing.T, b *brokertest.Broker, want ...string) {
	t.Helper()
	var got []string
	for _, rule := range b.Inspect.Rules() {
		got = append(got, rule.Client+" "+string(rule.Owner))
	}
	slices.Sort(got)
	st.Equal(t, "rules", got, want)
}

// served counts the retained values that a new subscription is sent.
func served(t *testing.T, b *brokertest.Broker, filter string) int {
	c := b.ConnectWith(broker.ConnectRequest{ClientID: "reader", CleanStart: true}, new(brokertest.Link))
	defer c.Close(broker.Disconnect{})
	c.Listen(filter, 0)
	st.Eventually(t, "the values are sent", func() bool { return c.Session.Queued() == 0 })
	return len(c.Link.Messages())
}

func TestARefusedChangeLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.Make(brokertest.Forward("a", "b"))
	stale := brokertest.Operator
	stale.Revision = new(uint64(0))
	if _, err := b.Admin.ChangeRules(stale, nil, []virtualtopic.Spec{brokertest.Forward("c", "d")}); err == nil {
		t.Error("a change that was based on an older revision is made")
	}
	if _, err := b.Admin.ChangeRules(brokertest.Operator, []string{"r1"}, []virtualtopic.Spec{brokertest.Forward("e", "f"), brokertest.Forward("f", "e")}); err == nil {
		t.Error("a loop of forwards is made")
	}
	b = b.Restart()
	wantRules(t, b, " operator")
	st.Equal(t, "the revision", b.Admin.Revision(), 1)
}

func TestASplitWithABacklogGoesOnlyWithDiscard(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	split := b.Make(brokertest.Split("t", map[string]float64{"a": 1}))
	b.Connect("device").Send("t", "waits", 1)
	request := brokertest.Operator
	if _, err := b.Admin.ChangeRules(request, []string{split.ID()}, nil); err == nil {
		t.Error("it is removed with its backlog")
	}
	request.Discard = 1
	_, err := b.Admin.ChangeRules(request, []string{split.ID()}, nil)
	st.Must(t, err)
	wantRules(t, b)
	st.Equal(t, "discarded", b.Stats().Drops[message.DropDiscarded], 1)
}

func TestOwnRulesEndThirtyDaysAfterTheClientWasSeen(t *testing.T) {
	t.Parallel()
	const thirtyDays = 30 * 24 * time.Hour
	dir := t.TempDir()
	b := brokertest.StartIn(t, dir)
	for _, id := range []string{"away", "back", "online"} {
		c := b.Connect(id)
		c.Send("$me/violin", "", 1)
		c.Close(broker.Disconnect{})
	}
	b.Make(
		virtualtopic.Spec{Kind: virtualtopic.Subscribe, Owner: virtualtopic.ByClient, Client: "away", About: "violin"},
		virtualtopic.Spec{Kind: virtualtopic.Bind, Owner: virtualtopic.ByOperator, Client: "away", From: "a", To: []string{"b"}})
	allLeft := time.Now()

	b = b.Restart()
	b.Connect("back").Close(broker.Disconnect{})
	online := b.Connect("online")
	st.Must(t, b.Admin.ExpireOwnRules(allLeft.Add(thirtyDays-time.Hour)))
	wantRules(t, b, "away client", "away learned", "away operator", "back learned", "online learned")
	st.Must(t, b.Admin.ExpireOwnRules(allLeft.Add(thirtyDays)))
	wantRules(t, b, "away operator", "back learned", "online learned")
	online.Listen("$find/walrus/#", 0) // there is room for only one phrase
	st.Must(t, b.Admin.ExpireOwnRules(allLeft.Add(10*thirtyDays)))

	b = b.Restart()
	wantRules(t, b, "away operator", "online learned")
	b.Stop()
	store, _ := brokertest.OpenStore(t, dir)
	snapshot, err := store.Load()
	st.Must(t, err)
	st.Equal(t, "clients with a clock", len(snapshot.LastSeen), 1)
}

func TestAMoveHoldsUpAnOperatorsChangeButNoLearnedBind(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	finish, made := b.Admin.BeginEndlessMove(), make(chan error)
	go func() {
		_, err := b.Admin.MakeRule(brokertest.Forward("old/#", "new/#"))
		made <- err
	}()
	b.Connect("device").Send("$me/violin", "", 1)
	wantRules(t, b, "device learned")
	finish()
	st.Must(t, <-made)
	wantRules(t, b, " operator", "device learned")
}
