// Package tenant stands between a connection and the broker, and gives a tenant's client a broker of its own.
//
// It puts the tenant's prefix before the client's ID and before each topic that comes from it, and takes that off
// each topic that goes to it. So all behind it, in a cluster too, knows only the broker's names. The connections
// of clients with no tenant do not pass through it.
package tenant

import (
	"bytes"
	"context"
	"strings"
	"sync"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Accept is the backend's Accept for a client of a tenant, or of none if that is empty.
func Accept(ctx context.Context, backend broker.Backend, tenant string, request broker.ConnectRequest, to broker.Link) (broker.ClientHandle, error) {
	if tenant == "" && strings.HasPrefix(request.ClientID, topic.Tenants+"/") {
		return nil, message.Refuse(message.ClientIDInvalid, "a client ID cannot begin with %s/", topic.Tenants)
	} else if tenant == "" {
		return backend.Accept(ctx, request, to)
	} else if err := topic.CheckTenant(tenant); err != nil {
		return nil, message.AsRefusal(err, message.NotAuthorized)
	}
	n := names{tenant, topic.InTenant(tenant, "")}
	request.ClientID, request.Login.Operator = n.prefix+request.ClientID, false
	if request.MaxPacket > 0 {
		request.MaxPacket += 2 * len(n.prefix) // the link decides, once it has taken them off
	}
	if request.Will != nil {
		will := *request.Will
		will.Topic, will.Properties = n.global(will.Topic), withResponseTopic(will.Properties, n.response)
		request.Will = &will
	}
	handle, err := backend.Accept(ctx, request, &link{to, n})
	if err != nil {
		return nil, err
	}
	return &client{ClientHandle: handle, names: n}, nil
}

// names translates for one tenant.
type names struct{ tenant, prefix string }

func (n names) global(local string) string { return virtualtopic.TenantName(n.tenant, local) }

// response is global for a Response Topic. Without the prefix, $auto or $ctrl would be the responder's own, outside the tenant.
func (n names) response(local string) string {
	if local == "" || virtualtopic.IsMine(local) {
		return local
	}
	return n.prefix + local
}

func (n names) local(name string) string { return strings.TrimPrefix(name, n.prefix) }

// localText is for the words of a refusal.
func (n names) localText(text string) string { return strings.ReplaceAll(text, n.prefix, "") }

// filter is global for a filter as the client wrote it. A $share group on a filter that keeps its name gets another name itself.
func (n names) filter(written string) string {
	sub, err := message.Subscription{Filter: written}.Parse()
	if err != nil {
		return written // the broker refuses it for the same reason
	}
	if global := n.global(sub.Filter); global != sub.Filter {
		sub.Filter = global
	} else if sub.Group != "" {
		sub.Group = message.TenantGroup(n.tenant, sub.Group)
	}
	return sub.String()
}

// withResponseTopic renames the one in some properties. So a responder outside the tenant answers into it, and nowhere else.
func withResponseTopic(properties []byte, rename func(string) string) []byte {
	p := wire.ReadPassThrough(properties)
	if p.ResponseTopic == "" {
		return properties
	}
	p.ResponseTopic = rename(p.ResponseTopic)
	renamed, err := p.Encode()
	if err != nil { // it has grown too long
		p.ResponseTopic = ""
		renamed, _ = p.Encode()
	}
	return renamed
}

// A client translates what comes from the connection.
type client struct {
	broker.ClientHandle
	names
	publish message.Publish
	name    []byte
}

func (c *client) ConnAck() broker.ConnAck {
	ack := c.ClientHandle.ConnAck()
	ack.ID = c.local(ack.ID)
	return ack
}

func (c *client) Publish(in *message.Publish) (broker.Receipt, error) {
	p := &c.publish
	if *p = *in; len(in.Name) > 0 && (in.Name[0] != '$' || c.global(string(in.Name)) != string(in.Name)) {
		c.name = append(append(c.name[:0], c.prefix...), in.Name...)
		p.Name = c.name
	}
	if in.ResponseTopic != nil {
		rename := c.response
		if virtualtopic.IsControl(string(in.Name)) { // the broker itself answers
			rename = c.global
		}
		p.ResponseTopic, p.Properties = []byte(rename(string(in.ResponseTopic))), withResponseTopic(in.Properties, rename)
	}
	receipt, err := c.ClientHandle.Publish(p)
	*p = message.Publish{} // it points into the read buffer
	if receipt.Cause != "" {
		receipt.Cause = c.localText(receipt.Cause)
	}
	return receipt, err
}

func (c *client) Subscribe(wanted []message.Subscription, properties []message.UserProperty, answer func(broker.SubAck)) error {
	global := make([]message.Subscription, len(wanted))
	for i, sub := range wanted {
		sub.Filter = c.filter(sub.Filter)
		global[i] = sub
	}
	return c.ClientHandle.Subscribe(global, properties, func(ack broker.SubAck) {
		ack.Cause = c.localText(ack.Cause)
		answer(ack)
	})
}

func (c *client) Unsubscribe(filters []string) (broker.SubAck, error) {
	global := make([]string, len(filters))
	for i, filter := range filters {
		global[i] = c.filter(filter)
	}
	return c.ClientHandle.Unsubscribe(global)
}

// A link translates what goes to the connection. Several goroutines use it at once.
type link struct {
	broker.Link
	names
}

// envelopes keeps a delivery from allocating.
var envelopes = sync.Pool{New: func() any { return new(message.Envelope) }}

// localize returns an envelope that is to be put back in the pool.
func (l *link) localize(e *message.Envelope, m *message.Message) (*message.Envelope, *message.Message) {
	local := envelopes.Get().(*message.Envelope)
	*local = *e
	local.Name = l.local(e.Name)
	if len(m.Properties) > 0 && bytes.Contains(m.Properties, []byte(l.prefix)) {
		renamed := *m
		renamed.Properties = withResponseTopic(m.Properties, l.local)
		return local, &renamed
	}
	return local, m
}

func (l *link) Push(e *message.Envelope, m *message.Message, out *session.Flusher) session.Outcome {
	e, m = l.localize(e, m)
	defer envelopes.Put(e)
	return l.Link.Push(e, m, out)
}

func (l *link) Send(e *message.Envelope, m *message.Message, packetID uint16, dup bool, out *session.Flusher) session.Outcome {
	e, m = l.localize(e, m)
	defer envelopes.Put(e)
	return l.Link.Send(e, m, packetID, dup, out)
}

func (l *link) Answer(kind wire.Kind, packetID uint16, r broker.Receipt, out *session.Flusher) {
	r.Cause = l.localText(r.Cause)
	l.Link.Answer(kind, packetID, r, out)
}
