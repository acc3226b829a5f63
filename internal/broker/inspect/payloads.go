package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// ReadsAll reports whether the ACL lets a client read every ordinary topic.
func (in *Inspector) ReadsAll(who virtualtopic.Client) bool {
	acl := in.o.Router.ACLFor(topic.Rest)
	return acl == nil || acl.MayRead(who, topic.Rest) && !acl.Denies(who, topic.Rest)
}

// DropFor returns a record as a client may see it.
func (in *Inspector) DropFor(who virtualtopic.Client, d message.Dropped) message.Dropped {
	// jq's errors can quote the payload.
	if d.Reason == message.DropMapFailed.String() && !in.MayReadPayloads(who, cmp.Or(d.Actual, d.Topic), d.Client) {
		d.Cause = Withheld
	}
	var bindID string
	if rule := in.Rule(d.Rule); rule != nil && rule.Kind == virtualtopic.Bind {
		bindID = d.Rule
	}
	if m := d.Message; m != nil && !in.MayReadPayloads(who, cmp.Or(m.Actual, m.Topic), bindID) {
		d.Message = &message.Sample{
			Client: m.Client, User: m.User, Topic: m.Topic, QoS: m.QoS, Retain: m.Retain, PayloadView: message.PayloadView{Size: m.Size}, Hidden: true,
		}
	}
	return d
}

// RetainedSource names a topic's retained value to PayloadOf.
const RetainedSource = "retained"

var errUnreadable = errors.New("the ACL does not let you read this topic")

// PayloadOf returns a whole payload that the broker holds: the retained value of a name, or that of the drop with an ID.
func (in *Inspector) PayloadOf(who virtualtopic.Client, source, name string) ([]byte, error) {
	if source == RetainedSource {
		return in.retainedPayload(who, name)
	}
	drops := in.Drops()
	at := slices.IndexFunc(drops, func(d message.Dropped) bool { return d.ID == source })
	if at < 0 {
		return nil, fmt.Errorf("%q is neither %s nor the ID of a drop that is still remembered", message.Clip(source), RetainedSource)
	}
	switch m := in.DropFor(who, drops[at]).Message; {
	case m == nil || m.Cut:
		return nil, fmt.Errorf("the payload of %s was not kept whole", source)
	case m.Hidden:
		return nil, errUnreadable
	default:
		return m.WholePayload(), nil
	}
}

func (in *Inspector) retainedPayload(who virtualtopic.Client, name string) ([]byte, error) {
	if err := topic.CheckName(name); err != nil {
		return nil, err
	} else if !in.o.Router.Reader(who).May(name) {
		return nil, errUnreadable
	}
	value := in.o.Retained.Get(in.o.Router.Names(name))
	if value == nil {
		return nil, fmt.Errorf("%s has no retained value", message.Clip(name))
	}
	body, miss := in.o.Retained.InShapeOf(value, name)
	if body == nil {
		return nil, errors.New(miss.Cause)
	}
	return body.Payload, nil
}
