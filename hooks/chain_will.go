package hooks

import (
	"bytes"
	"cmp"
	"errors"
	"math"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/virtualtopic"
)

func toMochiWill(will *message.Will) mqtt.Will {
	return mqtt.Will{
		Flag: 1, TopicName: will.Topic, Payload: bytes.Clone(will.Payload), Qos: byte(will.QoS), Retain: will.Retain,
		WillDelayInterval: will.Delay, User: toMochiUser(wire.ReadPassThrough(will.Properties).User),
	}
}

// changeWill returns will with the fields of changed, or nil if a hook has cleared its flag.
func changeWill(will message.Will, changed mqtt.Will) (_ *message.Will, err error) {
	if changed.Flag == 0 {
		return nil, nil
	}
	if len(changed.Payload) > math.MaxUint16 {
		return nil, errors.New("a hook made the payload larger than the 65535 bytes that a will can have")
	}
	properties := wire.ReadPassThrough(will.Properties)
	properties.User = fromMochiUser(changed.User)
	will.Topic, will.Payload, will.Delay = changed.TopicName, bytes.Clone(changed.Payload), changed.WillDelayInterval
	will.QoS, will.Retain = min(message.QoS(changed.Qos), message.ExactlyOnce), changed.Retain
	will.Properties, err = properties.Encode()
	return &will, cmp.Or(err, topic.CheckName(will.Topic))
}

// willClient is the client that the will hooks are given. It has only an ID and a user name if the
// connection is long gone, or was on another node.
func (ch *Chain) willClient(who virtualtopic.Client) *mqtt.Client {
	if cl, ok := ch.connected.Load(who); ok {
		return cl.(*mqtt.Client)
	}
	cl := ch.clients.NewClient(nil, "", who.ID, false)
	_, name := message.SplitUser(who.User)
	cl.Properties.Username = []byte(name)
	return cl
}

// onWill lets the hooks change a will that is due. As in mochi, a hook that returns an error changes nothing.
func (ch *Chain) onWill(who virtualtopic.Client, will *message.Will) (*message.Will, error) {
	cl, changed := ch.willClient(who), toMochiWill(will)
	err := ch.run(mqtt.OnWill, func(hook mqtt.Hook) error {
		if next, err := hook.OnWill(cl, changed); err != nil {
			ch.log.Error("a hook could not change a will", "hook", hook.ID(), "client", who.ID, "error", err)
		} else {
			changed = next
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	changed.Flag = 1 // mochi sends the will whatever its flag is by now
	return changeWill(*will, changed)
}

// onWillSent raises its event on another goroutine, so that the hooks may call the broker.
func (ch *Chain) onWillSent(who virtualtopic.Client, will *message.Will) {
	cl, pk := ch.willClient(who), toMochiPublish(&message.Publish{Name: []byte(will.Topic), Message: will.Message()})
	pk.Origin = who.ID
	ch.willsSent.Go(func() { ch.notify(mqtt.OnWillSent, func(hook mqtt.Hook) { hook.OnWillSent(cl, pk) }) })
}

func toMochiUser(pairs []message.UserProperty) (out []packets.UserProperty) {
	for _, pair := range pairs {
		out = append(out, packets.UserProperty{Key: pair.Key, Val: pair.Value})
	}
	return out
}

func fromMochiUser(pairs []packets.UserProperty) (out []message.UserProperty) {
	for _, pair := range pairs {
		out = append(out, message.UserProperty{Key: pair.Key, Value: pair.Val})
	}
	return out
}
