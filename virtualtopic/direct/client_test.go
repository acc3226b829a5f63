package direct

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestBadArguments(t *testing.T) {
	t.Parallel()
	c, ctx := dial(t, h.Start(t, h.Options{Config: "limits: {max_packet_size: 100000}\n"}), "c"), t.Context()
	for want, err := range map[string]error{
		"+ or #":             c.Publish(ctx, "a/#", nil),
		"limit of 100000":    c.Publish(ctx, "a", make([]byte, 100_001)),
		"this package's own": c.Publish(ctx, "$ctrl/rules", nil),
		"not authorized":     c.Publish(ctx, "$SYS/a", nil),
		"0 or 1":             c.PublishThroughBroker(ctx, Message{Topic: "a", QoS: 2}),
		"nil":                c.Subscribe(ctx, "a", nil),
		"$share/<group>":     c.Subscribe(ctx, "$share/g", func(Message) {}),
	} {
		h.Contains(t, "the error", fmt.Sprint(err), want)
	}
}

func TestHandlersMayPublish(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	server, client := dial(t, b, "server"), dial(t, b, "client")
	replies, handled := collect(t, client, "reply/#"), make(chan error, 2)
	must(t, server.Subscribe(t.Context(), "request", func(m Message) {
		reply := Message{Topic: "reply/" + string(m.Payload), QoS: 1}
		handled <- errors.Join(server.Publish(t.Context(), reply.Topic, nil), server.PublishThroughBroker(t.Context(), reply))
	}))
	publish(t, client, "request", "direct")
	must(t, client.PublishThroughBroker(t.Context(), Message{Topic: "request", Payload: []byte("relayed"), QoS: 1}))
	counts := map[string]int{}
	for range 4 {
		counts[next(t, replies).Topic]++
	}
	h.Equal(t, "the replies", fmt.Sprint(counts), "map[reply/direct:2 reply/relayed:2]")
	must(t, errors.Join(<-handled, <-handled)) // a reply can arrive before its PUBACK
}

func TestAHandlerMayLeaveItsGroup(t *testing.T) {
	t.Parallel()
	const filter, count = "$share/g/orders", 200
	unsubscribe := func(c *Client) error { return c.Unsubscribe(context.Background(), filter) }
	for name, c := range map[string]struct {
		leave   func(*Client) error
		relayed bool
	}{"close": {(*Client).Close, false}, "unsubscribe": {unsubscribe, false}, "unsubscribe, relayed": {unsubscribe, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := h.Start(t, h.Options{})
			leaver, shop := dial(t, b, "leaver"), dial(t, b, "shop")
			got, sent := collect(t, dial(t, b, "stayer"), filter), make(chan struct{})
			var once sync.Once
			must(t, leaver.Subscribe(t.Context(), filter, func(m Message) {
				once.Do(func() {
					<-sent
					h.Equal(t, "leaving", c.leave(leaver), nil)
				})
				got <- m
			}))
			routeOf(t, shop, "orders")
			for n := range count {
				if c.relayed {
					must(t, shop.PublishThroughBroker(t.Context(), Message{Topic: "orders", Payload: []byte(strconv.Itoa(n)), QoS: 1}))
				} else {
					publish(t, shop, "orders", strconv.Itoa(n))
				}
			}
			close(sent)
			seen := map[string]bool{}
			for range count {
				seen[string(next(t, got).Payload)] = true
			}
			h.Equal(t, "distinct messages", len(seen), count)
		})
	}
}

func TestOverlappingHandlers(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	peer, shop := dial(t, b, "peer"), dial(t, b, "shop")
	must(t, shop.PublishThroughBroker(t.Context(), Message{Topic: "a/b", Payload: []byte("kept"), QoS: 1, Retain: true}))
	got := make(chan string, 10)
	for _, filter := range []string{"a/#", "a/+"} {
		must(t, peer.Subscribe(t.Context(), filter, func(m Message) {
			got <- filter + " " + string(m.Payload)
			clear(m.Payload)
		}))
		h.Equal(t, "the retained value", next(t, got), filter+" kept")
	}
	publish(t, shop, "a/b", "new")
	h.EqualSlices(t, "one message", []string{next(t, got), next(t, got)}, []string{"a/# new", "a/+ new"})
}

// hold keeps a client's handlers busy until the returned function is called.
func hold(c *Client) (release func()) {
	c.handlers.running <- struct{}{}
	return sync.OnceFunc(func() { <-c.handlers.running })
}

func TestMessagesOnTheirWayAtAChange(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rule, before []string
		change       func(*testing.T, *h.Broker, *Client)
		want         []string
	}{
		"one of two names ends": {
			rule: []string{"copy", "orders", "archive"}, before: []string{"orders", "archive"}, want: []string{"archive archive"},
			change: func(t *testing.T, _ *h.Broker, c *Client) { must(t, c.Unsubscribe(t.Context(), "orders")) },
		},
		"a shared subscription ends": {
			rule: []string{"copy", "other", "more"}, before: []string{"$share/g/orders"},
			change: func(t *testing.T, _ *h.Broker, c *Client) { must(t, c.Unsubscribe(t.Context(), "$share/g/orders")) },
		},
		"the grant ends with the split": {
			rule: []string{"split", "orders", "peer=1"}, before: []string{"orders"}, want: []string{"orders orders"},
			change: func(_ *testing.T, b *h.Broker, c *Client) {
				b.MustCLI("remove", "r1")
				withdrawAll(c)
			},
		},
		"the grant ends with a new split": {
			rule: []string{"copy", "other", "more"}, before: []string{"orders"}, want: []string{"orders orders"},
			change: func(_ *testing.T, b *h.Broker, c *Client) {
				b.MustCLI("split", "orders", "peer=1")
				withdrawAll(c)
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := h.Start(t, h.Options{})
			b.MustCLI(c.rule...)
			peer, shop := dial(t, b, "peer"), dial(t, b, "shop")
			got := make(chan string, 10)
			for _, filter := range append(c.before, "last") {
				must(t, peer.Subscribe(t.Context(), filter, func(m Message) { got <- filter + " " + m.Topic }))
			}
			collect(t, peer, "first")
			routeOf(t, shop, "orders")
			release := hold(peer)
			defer release()
			publish(t, shop, "first", "") // so that the next one is still unread
			publish(t, shop, "orders", "")
			c.change(t, b, peer)
			release()
			must(t, shop.Close())
			b.Connect(h.Login{}).Pub("last", "")
			for _, want := range append(c.want, "last last") {
				h.Equal(t, "the next message", next(t, got), want)
			}
		})
	}
}

// withdrawAll has a subscriber refuse the grants that are out, as after a change of rights.
func withdrawAll(c *Client) {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	for _, from := range c.listener.issuers {
		from.minGrant = 1 << 40
	}
}

func TestRoutesDoNotWaitForTheHandlers(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	busy := dial(t, b, "busy")
	collect(t, busy, "work")
	h.Equal(t, "peers at first", len(routeOf(t, busy, "results").peers), 0)
	defer hold(busy)()
	b.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "work", QoS: 1}, 0, 1500)) // more than its window
	collect(t, dial(t, b, "newcomer"), "results")
	h.Eventually(t, "the route to follow", func() bool { return len(routeOf(t, busy, "results").peers) == 1 })
}
