package torture

import (
	"fmt"
	"maps"
	"slices"

	h "github.com/vtmq/vtmq/integration/harness"
)

// An inbox is the subscribing side of a client's session.
type inbox struct {
	filters    filterSet
	request    *filterRequest
	unreleased map[uint16]string // the payloads of QoS 2 deliveries that have begun
}

// A filterRequest is a SUBSCRIBE or UNSUBSCRIBE, which is repeated until it is answered.
type filterRequest struct {
	id     uint16
	filter string
	props  h.Props
	result filterSet
}

func newInbox() inbox { return inbox{filters: filterSet{}, unreleased: map[uint16]string{}} }

func (c *client) take(p h.Packet) error {
	if begun, repeat := c.unreleased[p.ID]; repeat {
		if p.QoS != 2 || p.Payload != begun {
			return protocolError(fmt.Sprintf("a subscriber that holds %.40q under the same ID", begun), p)
		}
	} else if err := c.ledger.receive(p.Payload, arrival{label: label{name: p.Topic}, qos: p.QoS, dup: p.Dup, connection: c.connected, node: c.conn.node}, c.accounts...); err != nil {
		return err
	}
	switch p.QoS {
	case 1:
		return c.conn.Write(h.Ack(h.PUBACK, p.ID))
	case 2:
		c.unreleased[p.ID] = p.Payload
		return c.conn.Write(h.Ack(h.PUBREC, p.ID))
	}
	return nil
}

func (c *client) changeFilter() error {
	if c.request != nil {
		return nil
	}
	r := &filterRequest{id: c.nextID(), result: maps.Clone(c.filters)}
	if c.random.IntN(7) < len(c.filters) || c.gateway && len(c.filters) > 0 {
		r.filter = pick(c.random, slices.Sorted(maps.Keys(c.filters))...)
		delete(r.result, r.filter)
	} else {
		root, leaf, feed := pick(c.random, roots...), pick(c.random, leaves...), feedRoot(pick(c.random, feedNames...))
		r.filter = pick(c.random, root+"/#", root+"/#", root+"/"+leaf, "t/#", "t/+/"+leaf, feed+"/#", feed+"/#")
		if c.gateway {
			r.filter = pick(c.random, wideFilters(leaf)...)
		}
		r.result[r.filter], r.props = c.anySubscription()
	}
	return c.requestFilters(r)
}

func (c *client) requestFilters(r *filterRequest) error {
	c.request = r
	c.ledger.write(func(now tick) { c.accounts[0].filters.propose(r.result, now) })
	return c.resendFilter()
}

func (c *client) anySubscription() (s subscription, props h.Props) {
	s.qos = pick[byte](c.random, 0, 1, 1, 2, 2, 2)
	// Settings need MQTT 5, also on whichever connection repeats the request.
	if len(c.versions) > 1 {
		return s, nil
	}
	if s.when = anyCondition(c.random); s.when != 0 {
		props = append(props, h.User("when", s.when.text()))
	}
	if priority := anyPriority(c.random); priority != 0 {
		props = append(props, h.User("priority", fmt.Sprint(priority)))
	}
	if maxLoad := anyMaxLoad(c.random); maxLoad != 0 {
		props = append(props, h.User("max_load", fmt.Sprint(maxLoad)))
	}
	return s, props
}

func (c *client) resendFilter() error {
	r := c.request
	if r == nil {
		return nil
	}
	body := slices.Concat(h.Uint16(r.id), r.props.Encode(c.conn.Version), h.Text(r.filter))
	if s, subscribes := r.result[r.filter]; subscribes {
		return c.conn.Write(h.Frame(h.SUBSCRIBE, 2, body, []byte{s.qos}))
	}
	return c.conn.Write(h.Frame(h.UNSUBSCRIBE, 2, body))
}

func (c *client) confirmFilter(p h.Packet) error {
	r := c.request
	if r == nil || p.ID != r.id || p.Code >= 0x80 || p.Kind == h.SUBACK && p.Code != r.result[r.filter].qos {
		return protocolError("a change of filters", p)
	}
	c.ledger.write(c.accounts[0].filters.confirm)
	c.filters, c.request = r.result, nil
	return nil
}
