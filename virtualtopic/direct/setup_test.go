package direct

import (
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dial(t *testing.T, b *h.Broker, id string) *Client {
	t.Helper()
	c, err := Dial(t.Context(), b.URL("mqtt"), Options{ClientID: id})
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// collect subscribes, with room for all that a test sends.
func collect(t *testing.T, c *Client, filter string) chan Message {
	t.Helper()
	got := make(chan Message, 10_000)
	must(t, c.Subscribe(t.Context(), filter, func(m Message) { got <- m }))
	return got
}

func next[T any](t *testing.T, from chan T) (got T) {
	t.Helper()
	select {
	case got = <-from:
	case <-time.After(h.Timeout):
		t.Fatal("nothing has come")
	}
	return got
}

func publish(t *testing.T, c *Client, topic, payload string) {
	t.Helper()
	must(t, c.Publish(t.Context(), topic, []byte(payload)))
}

// routeOf waits for a route, and for its links to be up.
func routeOf(t *testing.T, c *Client, topic string) (r *cachedRoute) {
	t.Helper()
	h.Eventually(t, "a route for "+topic, func() bool {
		if r, _ = c.routes.get(t.Context(), topic); r == nil {
			return false
		}
		for _, g := range append(r.groups, group{members: r.peers}) {
			for _, peer := range g.members {
				if !c.links.to(peer).ready(t.Context()) {
					return false
				}
			}
		}
		return true
	})
	return r
}
