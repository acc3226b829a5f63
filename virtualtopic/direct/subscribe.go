package direct

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/message"
)

// Subscribe has handle called for each message that matches an MQTT filter, whoever published
// it and however it comes, retained values included. Filters under $share, $find and $me work
// as usual. Subscribing to a filter again replaces its handler.
//
// Handlers run one at a time, in the order of each publisher. They may call the client.
// Nothing is missed that is published after Subscribe has returned, unless ctx has ended by then.
// It waits for the publishers that have a cached route, and about two seconds for one that is stalled.
func (c *Client) Subscribe(ctx context.Context, filter string, handle func(Message)) error {
	sub, err := message.Subscription{Filter: filter}.Parse()
	switch {
	case err != nil:
		return fmt.Errorf("filter %q: %w", filter, err)
	case handle == nil:
		return errors.New("the handler is nil")
	case strings.HasPrefix(sub.Filter, commandPrefix):
		return errReserved
	}
	return c.changeSubscriptions(ctx, func(s *session) error {
		if s == nil {
			return ErrNoBroker
		}
		opened, err := c.listener.listen(s)
		if opened {
			if err = c.register(ctx, s, c.listener.address(), nil); err != nil {
				c.listener.unlisten()
			}
		}
		if err != nil {
			return err
		}
		old := c.handlers.of(filter)
		if sub.ID = c.handlers.newID(sub.Group != ""); old != nil {
			sub.ID = old.ID // the grants that publishers hold have this identifier
		}
		c.handlers.put(filter, &handler{rawFilter: filter, Subscription: sub, handle: handle})
		if err = s.subscribeAndWait(ctx, filter, sub.ID); err == nil {
			return nil
		}
		if c.handlers.put(filter, old); old == nil && ctx.Err() != nil {
			// The broker may yet grant what was given up on. This must be sent now, and needs no answer.
			soon, cancel := context.WithTimeout(c.ctx, minBackoff)
			defer cancel()
			_ = s.unsubscribe(soon, filter)
		}
		return err
	})
}

// Unsubscribe ends a subscription. What publishers still send for it goes back to them, so a
// member of a split or a $share group can leave with nothing lost. What the broker had already
// taken for it is still handled, also after Unsubscribe has returned.
func (c *Client) Unsubscribe(ctx context.Context, filter string) error {
	return c.changeSubscriptions(ctx, func(s *session) error {
		h := c.handlers.of(filter)
		if h == nil {
			return nil
		}
		// Without a session, the subscription has ended with the connection.
		var err error
		if s != nil {
			err = s.unsubscribe(ctx, filter)
		}
		if err != nil && !errors.Is(err, ErrNoBroker) {
			return err
		}
		c.handlers.ended.Store(h.ID, h)
		c.handlers.put(filter, nil)
		c.forgetWhenIdle(h)
		return nil
	})
}

// forgetWhenIdle lets go of an ended subscription's handler once nothing more comes for it.
func (c *Client) forgetWhenIdle(h *handler) {
	time.AfterFunc(stallTimeout, func() {
		c.brokerQueue.after(func() {
			if h.called.Swap(false) {
				c.forgetWhenIdle(h)
			} else {
				c.handlers.ended.Delete(h.ID)
			}
		})
	})
}

// changeSubscriptions runs one change at a time. Its session is nil while there is no broker.
func (c *Client) changeSubscriptions(ctx context.Context, change func(*session) error) error {
	if c.closed.Load() {
		return ErrClosed
	}
	select {
	case c.subscribing <- struct{}{}:
		defer func() { <-c.subscribing }()
		return change(c.session.Load())
	case <-ctx.Done():
		return ctx.Err()
	}
}
