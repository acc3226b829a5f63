package direct

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wait"
)

// handlers are a client's subscriptions.
type handlers struct {
	all    atomic.Pointer[[]*handler] // replaced only while Client.subscribing is held
	lastID uint32                     // likewise

	// ended has the subscriptions that the broker may still have messages for, by ID.
	ended sync.Map

	running chan struct{} // a lock that is held while a handler runs
	stopped chan struct{} // closed when no more may start
}

type handler struct {
	rawFilter string // the filter, with any $share
	message.Subscription
	handle func(Message)
	called atomic.Bool // it has been called since its subscription ended
}

// newID returns a subscription identifier. It is odd for a shared subscription, so that a message shows which
// kind it is for even after the subscription has ended.
func (hs *handlers) newID(shared bool) uint32 {
	const most = 1<<27 - 1 // MQTT has 28 bits for it
	if hs.lastID = hs.lastID%most + 1; shared {
		return 2*hs.lastID + 1
	}
	return 2 * hs.lastID
}

func isShared(id uint32) bool { return id%2 == 1 }

func (hs *handlers) list() []*handler {
	if all := hs.all.Load(); all != nil {
		return *all
	}
	return nil
}

func (hs *handlers) of(rawFilter string) *handler {
	all := hs.list()
	if at := slices.IndexFunc(all, func(h *handler) bool { return h.rawFilter == rawFilter }); at >= 0 {
		return all[at]
	}
	return nil
}

// put makes h the handler of a filter, or with nil removes that.
func (hs *handlers) put(rawFilter string, h *handler) {
	all := slices.DeleteFunc(slices.Clone(hs.list()), func(other *handler) bool { return other.rawFilter == rawFilter })
	if h != nil {
		all = append(all, h)
	}
	hs.all.Store(&all)
}

// A call is one handler's copy of a message.
type call struct {
	*handler
	topic string
}

// appendCalls appends the handlers of one copy of a message. A copy for a shared subscription, or of a
// retained value, is for exactly the subscription that it names. Any other copy names one subscription, and is
// for every ordinary one that matches.
func (hs *handlers) appendCalls(calls []call, m Message, c route.Copy) []call {
	before, exact := len(calls), m.Retain || isShared(c.Subscription)
	for _, h := range hs.list() {
		if h.ID == c.Subscription || !exact && h.Group == "" && topic.Overlap(h.Filter, c.As) {
			calls = append(calls, call{h, c.As})
		}
	}
	// A direct message with no handler is returned to its publisher. One from the broker cannot be returned,
	// so it goes to the handler of the subscription that has ended.
	if len(calls) == before && !m.Direct {
		if found, ok := hs.ended.Load(c.Subscription); ok {
			h := found.(*handler)
			h.called.Store(true)
			calls = append(calls, call{h, c.As})
		}
	}
	return calls
}

// call gives a message to its handlers under the name of each copy, and reports whether there was one.
func (hs *handlers) call(m Message, copies ...route.Copy) (handled bool) {
	select {
	case hs.running <- struct{}{}:
		defer func() { <-hs.running }()
	case <-hs.stopped:
	}
	if wait.IsClosed(hs.stopped) {
		return false
	}
	var few [4]call
	calls, payload := few[:0], m.Payload
	for _, c := range copies {
		calls = hs.appendCalls(calls, m, c)
	}
	for i, c := range calls {
		// A handler may change its payload, so only the last gets the original.
		if m.Topic, m.Payload = c.topic, payload; i < len(calls)-1 {
			m.Payload = slices.Clone(payload)
		}
		c.handle(m)
	}
	return len(calls) > 0
}
