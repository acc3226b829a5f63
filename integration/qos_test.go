package integration

import (
	"fmt"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestPaho3DeliversAtTheLowerQoS(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Listen: h.WithWebSocket})
	for _, scheme := range []string{"mqtt", "ws"} {
		for _, v := range []h.Version{h.V31, h.V311} {
			pub := h.ConnectPaho3(t, h.Paho3Options(b.URL(scheme), v, fmt.Sprint("pub", scheme, v)))
			sub := h.ConnectPaho3(t, h.Paho3Options(b.URL(scheme), v, fmt.Sprint("sub", scheme, v)))
			for granted := range byte(3) {
				topic := fmt.Sprintf("%s/%v/%d", scheme, v, granted)
				sub.Must(sub.Subscribe(topic, granted, nil))
				for sent := range byte(3) {
					pub.Must(pub.Publish(topic, sent, false, []byte{sent}))
					if m := sub.Next(); m.Topic() != topic || m.Payload()[0] != sent || m.Qos() != min(sent, granted) {
						t.Errorf("sent at QoS %d on %s, got %v on %s at QoS %d", sent, topic, m.Payload(), m.Topic(), m.Qos())
					}
				}
			}
		}
	}
}

func TestPaho5DeliversAtTheLowerQoS(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Listen: h.WithWebSocket})
	pub := b.Paho5(&paho.Connect{ClientID: "pub", CleanStart: true})
	sub := h.ConnectPaho5(t, h.DialWebSocket(t, b.URL("ws")), &paho.Connect{ClientID: "sub", CleanStart: true})
	for granted := range byte(3) {
		sub.MustSubscribe(paho.SubscribeOptions{Topic: "t", QoS: granted})
		for sent := range byte(3) {
			pub.MustPublish(&paho.Publish{Topic: "t", QoS: sent, Payload: []byte{sent}})
			if m := sub.Next(); m.Payload[0] != sent || m.QoS != min(sent, granted) {
				t.Errorf("sent at QoS %d to a filter at %d, got %v at QoS %d", sent, granted, m.Payload, m.QoS)
			}
		}
	}
}

func TestRepeatedQoS2PublishIsDeliveredOnce(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	sub := b.Connect(h.Login{}).Subscribe(2, "t")
	for _, v := range h.Versions {
		login := h.Login{Version: v, ID: "pub" + v.String(), Resume: true}
		pub := b.Connect(login)
		m := h.Message{Topic: "t", Payload: "first", QoS: 2}
		for range 2 {
			pub.Send(m.Encode(v, 7))
			pub.Expect(h.PUBREC)
			m.Dup = true
		}
		pub.Drop()
		pub = b.Connect(login)
		pub.Send(m.Encode(v, 7))
		if p := pub.Expect(h.PUBREC); p.Code >= 0x80 {
			t.Errorf("MQTT %v: the repeat got %v", v, p)
		}
		pub.Send(h.Ack(h.PUBREL, 7))
		pub.Expect(h.PUBCOMP)

		pub.Send(h.Message{Topic: "t", Payload: "same ID, new message", QoS: 2}.Encode(v, 7))
		pub.Expect(h.PUBREC)
		sub.Want("t first", "t same ID, new message")
	}
}
