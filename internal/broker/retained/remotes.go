package retained

import (
	"cmp"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// System lists the broker's own values under a filter, which Each does not hand over.
func (v *Values) System(filters ...string) []*Value { return v.systemValues(filters...) }

// QueueForRemotes queues each of some values for the proxy or the bridges of its topic, as far as they are wanted. It
// leaves one out if a newer one has been set and so is queued already. It looks again at what has just been read,
// so it does not wait for the disk. The caller is InOrder.
func (v *Values) QueueForRemotes(values []*Value, wanted func(*Value, virtualtopic.PushTarget) bool) {
	type queued struct {
		target virtualtopic.PushTarget
		body   *storage.Body
	}
	var all []queued
	r := v.newReader()
	defer r.close()
	for _, value := range values {
		now := cmp.Or(v.systemValues(value.Name)...)
		if now == nil {
			now = r.newest(v.o.Rules.Names(value.Name))
		}
		if now == nil || now.Stamp != value.Stamp {
			continue
		}
		t, m := topicOf(v.o.Rules.Knowing(nil), value), &delivery.Message{Shared: v.o.Shared}
		begin(m, value, t)
		for _, target := range t.Outbound(m.Lookahead()) {
			if !wanted(value, target) {
				continue
			}
			if body := shapeFor(target, value, m); body != nil {
				all = append(all, queued{target, body})
			}
		}
	}
	v.o.Store.BeginAtomic()
	defer v.o.Store.EndAtomic()
	for _, q := range all {
		v.o.Router.QueueRetained(q.target, q.body)
	}
}

// shapeFor returns the value that m has begun on as a rule is to send it, or nil.
func shapeFor(target virtualtopic.PushTarget, value *Value, m *delivery.Message) *storage.Body {
	if target.Rule.Kind == virtualtopic.Proxy && value.MadeFrom == target.Rule.FromRemote() {
		target.Mapping = nil
	}
	body, miss := lastResult(m, target.Mapping)
	if body == nil && miss.Reason != message.DropFiltered {
		miss.Count()
		m.Drop(miss, target.Rule.ID(), value.Name, "")
	}
	return body
}
