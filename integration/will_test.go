package integration

import (
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

func willOn(topic string, props ...h.Prop) *h.Message {
	return &h.Message{Topic: topic, Payload: "gone", QoS: 1, Props: props}
}

func TestWillFollowsALostConnectionButNotAGoodbye(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	watcher := b.Connect(h.Login{}).Subscribe(1, "will/#")
	for _, v := range h.Versions {
		b.Connect(h.Login{Version: v, ID: "polite", Will: willOn("will/polite")}).Disconnect()
		b.Connect(h.Login{Version: v, ID: "lost", Will: willOn("will/lost")}).Drop()
		h.Equal(t, "will", watcher.Receive().Line(), "will/lost gone")

		rude := b.Connect(h.Login{Version: v, ID: "rude", Will: willOn("will/rude")})
		rude.Send(h.Frame(0, 0))
		h.Equal(t, "will", watcher.Receive().Line(), "will/rude gone")
	}
	watcher.Want()
}

func TestDisconnectCanAskForTheWill(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	watcher := b.Connect(h.Login{}).Subscribe(1, "will")
	for _, body := range [][]byte{{4}, {4, 0}} {
		b.Connect(h.Login{Will: willOn("will")}).Send(h.Frame(h.DISCONNECT, 0, body))
		h.Equal(t, "will", watcher.Receive().Line(), "will gone")
	}
}

func TestRetainedWillSetsAndClears(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	watcher := b.Connect(h.Login{}).Subscribe(2, "status")
	for payload, retained := range map[string][]string{"offline": {"status offline"}, "": nil} {
		watcher.Retain("status", "online")
		watcher.Receive()
		b.Connect(h.Login{Version: h.V311, Will: &h.Message{Topic: "status", Payload: payload, QoS: 2, Retain: true}}).Drop()
		p := watcher.Receive()
		h.Equal(t, "will", p.Payload, payload)
		h.Equal(t, "QoS", p.QoS, 2)
		b.Connect(h.Login{}).Subscribe(1, "status").Want(retained...)
	}
}

func TestWillDelay(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	watcher := b.Connect(h.Login{}).Subscribe(1, "will/#")
	delayed := func(id string, delay, expiry int) *h.Client {
		return b.Connect(h.Login{ID: id, Will: willOn("will/"+id, h.WillDelay.Int(delay)), Props: h.Props{h.SessionExpiry.Int(expiry)}})
	}
	delayed("returns", 3000, 3600).Drop()
	delayed("starts-afresh", 3000, 3600).Drop()
	delayed("delay-ends", 1, 3600).Drop()
	h.Equal(t, "will", watcher.Receive().Topic, "will/delay-ends")
	delayed("session-ends", 3000, 1).Drop()
	h.Equal(t, "will", watcher.Receive().Topic, "will/session-ends")
	delayed("no-session", 3000, 0).Drop()
	h.Equal(t, "will", watcher.Receive().Topic, "will/no-session")

	// A clean start ends the session, which publishes a will that still waits.
	b.Connect(h.Login{ID: "returns", Resume: true}).Disconnect()
	b.Connect(h.Login{ID: "returns"})
	b.Connect(h.Login{ID: "starts-afresh"})
	h.Equal(t, "will", watcher.Receive().Topic, "will/starts-afresh")
	watcher.Want()
}

func TestSilencePastTheKeepaliveEndsTheConnection(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	watcher := b.Connect(h.Login{}).Subscribe(1, "will")
	silent := b.Connect(h.Login{ID: "silent", Keepalive: 1, Will: willOn("will")})
	h.Equal(t, "DISCONNECT code", silent.WaitClosed().Code, 0x8D)
	h.Equal(t, "will", watcher.Receive().Line(), "will gone")
	b.WaitLog("client=silent", "keepalive")
}

func TestPingsKeepAConnectionAlive(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	pinging := b.Connect(h.Login{Version: h.V311, ID: "pinging", Keepalive: 4})
	b.Connect(h.Login{Version: h.V311, ID: "silent", Keepalive: 5})
	pace := time.NewTicker(200 * time.Millisecond)
	defer pace.Stop()
	h.Eventually(t, "the silent client to be closed", func() bool {
		<-pace.C
		pinging.Ping()
		return len(b.LogLines("client=silent", "keepalive")) > 0
	})
	pinging.Ping()
}

// wantWillsToExpireLikeMessages gives a will and a PUBLISH a Message Expiry Interval of 0.
func wantWillsToExpireLikeMessages(t *testing.T, b *h.Broker) {
	t.Helper()
	away, watcher := park(b, h.V5, "away", 1, "brief/#"), b.Connect(h.Login{}).Subscribe(1, "brief/#")
	m := h.Message{Topic: "brief/publish", Payload: "v", QoS: 1, Retain: true, Props: h.Props{h.MessageExpiry.Int(0)}}
	b.Connect(h.Login{}).MustPublish(m)
	published := watcher.Receive()
	m.Topic = "brief/will"
	b.Connect(h.Login{Will: &m}).Drop()
	h.Equal(t, "the will's expiry", watcher.Receive().Props.Number(h.MessageExpiry), published.Props.Number(h.MessageExpiry))
	b.Elapse(1)
	b.Connect(away).Subscribe(1, "brief/#").Want()
}

func TestWillWithAMessageExpiryOfZeroIsNotKept(t *testing.T) {
	t.Parallel()
	wantWillsToExpireLikeMessages(t, h.Start(t, h.Options{}))
}
