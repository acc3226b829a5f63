package direct

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// handlers are a client's subscriptions.
type handlers struct {
	all    atomic.Pointer[[]*handler] // replaced under the client's subscribeMu
	lastID int
	calls  sync.Mutex // held while a handler runs
}

type handler struct {
	written string // the filter, with any $share
	message.Subscription
	id     int
	handle func(Message)
}

func (hs *handlers) list() []*handler {
	if all := hs.all.Load(); all != nil {
		return *all
	}
	return nil
}

// put makes h the handler of a filter, or with nil removes that. It returns the one before.
func (hs *handlers) put(written string, h *handler) (old *handler) {
	all := slices.DeleteFunc(slices.Clone(hs.list()), func(other *handler) bool {
		if other.written == written {
			old = other
		}
		return other.written == written
	})
	if h != nil {
		all = append(all, h)
	}
	hs.all.Store(&all)
	return old
}

func (hs *handlers) clear() { hs.all.Store(nil) }

// call gives a message to the handlers whose filters match, and reports whether there was one.
// A shared subscription gets a delivery of its own, which the identifier tells from the others'.
func (hs *handlers) call(m Message, subscriptionID int) (handled bool) {
	hs.calls.Lock()
	defer hs.calls.Unlock()
	all := hs.list()
	if at := slices.IndexFunc(all, func(h *handler) bool { return h.id == subscriptionID && h.Group != "" }); at >= 0 {
		all[at].handle(m)
		return true
	}
	for _, h := range all {
		if h.Group == "" && topic.Overlap(h.Filter, m.Topic) {
			if handled {
				m.Payload = slices.Clone(m.Payload)
			}
			h.handle(m)
			handled = true
		}
	}
	return handled
}

// Subscribe has handle called for each message that matches an MQTT filter, whoever published
// it and however it comes, retained values included. Filters under $share, $find and $me work
// as usual. Subscribing to a filter again replaces its handler.
//
// Handlers run one at a time, in the order of each publisher. They may call the client.
// Publishers that have a cached route send here within a second, usually within milliseconds.
func (c *Client) Subscribe(ctx context.Context, filter string, handle func(Message)) error {
	sub, err := message.Subscription{Filter: filter}.Parse()
	switch {
	case err != nil:
		return fmt.Errorf("filter %q: %w", filter, err)
	case handle == nil:
		return errors.New("the handler is nil")
	case strings.HasPrefix(sub.Filter, commandPrefix):
		return errors.New("the topics under " + commandPrefix + " are this package's own")
	}
	return c.withSession(func(s *session) error {
		opened, err := c.listener.listen(s)
		if opened {
			if err = c.register(ctx, s, nil); err != nil {
				c.listener.unlisten()
			}
		}
		if err != nil {
			return err
		}
		c.handlers.lastID++
		h := &handler{filter, sub, c.handlers.lastID, handle}
		if at := slices.IndexFunc(c.handlers.list(), func(old *handler) bool { return old.written == filter }); at >= 0 {
			h.id = c.handlers.list()[at].id // the grants that are out name it
		}
		old := c.handlers.put(filter, h)
		if err = s.subscribe(ctx, filter, 1, h.id); err != nil {
			if c.handlers.put(filter, old); old == nil && ctx.Err() != nil {
				go s.unsubscribe(c.life, filter) //nolint:errcheck // the broker may yet grant what was given up on
			}
		}
		return err
	})
}

// Unsubscribe ends a subscription. What publishers still send for it goes back to them, so a
// member of a split or a $share group can leave with nothing lost.
func (c *Client) Unsubscribe(ctx context.Context, filter string) error {
	if c.closed.Load() {
		return ErrClosed
	}
	c.subscribeMu.Lock()
	s := c.session.Load()
	var err error
	if s != nil { // otherwise the subscription has ended with the connection
		err = s.unsubscribe(ctx, filter)
	}
	c.subscribeMu.Unlock()
	if err != nil && !errors.Is(err, ErrNoBroker) {
		return err
	}
	// What the broker sent before it answered is still for this handler.
	c.inbox.awaitEmpty(ctx)
	c.subscribeMu.Lock()
	defer c.subscribeMu.Unlock()
	c.handlers.put(filter, nil)
	return nil
}

func (c *Client) withSession(work func(*session) error) error {
	if c.closed.Load() {
		return ErrClosed
	}
	if c.session.Load() == nil {
		return ErrNoBroker
	}
	c.subscribeMu.Lock()
	defer c.subscribeMu.Unlock()
	if s := c.session.Load(); s != nil {
		return work(s)
	}
	return ErrNoBroker
}
