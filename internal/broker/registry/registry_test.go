package registry_test

import (
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// start returns a registry, and a channel with the topics of the wills that fall due.
func start(t *testing.T) (*registry.Registry, *brokertest.Router, <-chan string) {
	r, wills := brokertest.NewRouter(t), make(chan string, 10)
	reg := registry.New(registry.Options{
		Store: r.Store, Shared: &r.Shared.Shared, Router: r.Router, OldNames: r.OldNames, OnDetach: func() {},
		Admit: func(virtualtopic.Client) error { return nil }, Count: func(virtualtopic.Client, int64) {}, OnPresence: func(registry.Presence) {},
		PublishWill: func(w registry.Will) {
			w.Forget()
			wills <- w.Topic
		},
	})
	reg.Start(0)
	t.Cleanup(reg.Close)
	return reg, r, wills
}

func newConn(user string, expiry uint32, will *message.Will) *registry.Conn {
	return &registry.Conn{Client: virtualtopic.Client{ID: "c", User: user}, Expiry: expiry, Will: will, Link: new(brokertest.Link), AwaitIdle: func() {}}
}

func connect(t *testing.T, reg *registry.Registry, c *registry.Conn) *registry.Conn {
	t.Helper()
	_, err := reg.Connect(c, noOtherUser)
	st.Must(t, err)
	return c
}

func TestOnlyTheSameUserTakesASessionOver(t *testing.T) {
	t.Parallel()
	reg, _, wills := start(t)
	old := connect(t, reg, newConn("ann", 60, &message.Will{Topic: "gone"}))
	if _, err := reg.Connect(newConn("ben", 60, nil), noOtherUser); err == nil || old.IsEvicted() {
		t.Fatal("another user has taken the session")
	}
	c := connect(t, reg, newConn("ann", 60, nil))
	st.Equal(t, "it has the same session", c.SessionPresent && c.Session == old.Session, true)
	st.Equal(t, "why the old connection ended", old.Link.(*brokertest.Link).Closed().Code, message.SessionTakenOver)
	st.Equal(t, "the will", <-wills, "gone")

	reg.Disconnect(old, false, new(uint32(0)), "")
	st.Equal(t, "after the old connection's last word", reg.Counts(), registry.Counts{Sessions: 1, Connected: 1, MostConnected: 1})
}

func TestASessionExpiresWithItsSubscriptionsAndDelayedWill(t *testing.T) {
	t.Parallel()
	reg, r, wills := start(t)
	c := connect(t, reg, newConn("", 1, &message.Will{Topic: "gone", Delay: 3600}))
	r.SetSubscriptions(c.Client, []message.Subscription{{Filter: "t"}})
	left := time.Now()
	reg.Disconnect(c, false, nil, "")
	st.Equal(t, "the will", <-wills, "gone")
	st.Equal(t, "it has waited for the session to expire", time.Since(left) >= time.Second, true)
	st.Eventually(t, "the session has gone", func() bool { return reg.Counts() == registry.Counts{MostConnected: 1, Expired: 1} })
	st.Equal(t, "subscriptions", len(r.Subscriptions("c")), 0)
}

func TestASuspendedConnectionRejoinsWithoutItsWill(t *testing.T) {
	t.Parallel()
	reg, _, wills := start(t)
	viaNode := func(connection string) *registry.Conn {
		c := newConn("", 0, &message.Will{Topic: "gone"})
		c.ConnectionID = connection
		return c
	}
	first, never := connect(t, reg, viaNode("1")), func() bool { return false }
	reg.Suspend(first, time.Now())
	if reg.Rejoin(viaNode("2"), nil, never) == nil {
		t.Error("another connection has rejoined")
	}
	again := viaNode("1")
	st.Must(t, reg.Rejoin(again, nil, never))
	st.Equal(t, "it has the same session", again.Session == first.Session, true)
	st.Equal(t, "wills", len(wills), 0)
}

func noOtherUser(_, _ string) bool { return false }
