package integration

import (
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func bridgeState(id string) string { return "$SYS/broker/connection/" + id + "/state" }

// wantBridgeToWork joins a real Mosquitto to a broker, and then stops it.
func wantBridgeToWork(t *testing.T, b *h.Broker, protocol string) {
	t.Helper()
	state := bridgeState(protocol)
	watcher := b.Connect(h.Login{}).Subscribe(1, state)
	bridge := b.StartBridge(protocol, "topic "+protocol+"/# both 1", "bridge_protocol_version "+protocol)
	h.Equal(t, "state", watcher.Receive().Payload, "1")

	topic := protocol + "/lamp"
	near, far := b.Connect(h.Login{}).Subscribe(1, topic), bridge.Connect(h.Login{}).Subscribe(1, topic)
	far.Retain(topic, "from far")
	h.Equal(t, "message", near.Receive().Payload, "from far")
	near.Retain(topic, "from near")
	h.EqualSlices(t, "messages at Mosquitto", h.Lines(far.ReceiveUntil("from near")), []string{topic + " from far"})
	bridge.Connect(h.Login{}).Subscribe(1, topic).Want(topic + " from near")

	bridge.Stop()
	h.Equal(t, "state", watcher.Receive().Payload, "0")
	waitRetained(t, b, state, state+" 0")
	h.EqualSlices(t, "refusals", b.LogLines("refused"), nil)
}

func TestMosquittoBridgeGetsNoEchoAndKeepsRetainedValues(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	for _, protocol := range []string{"mqttv311", "mqttv31", "mqttv50"} {
		wantBridgeToWork(t, b, protocol)
	}
}

func TestBridgeStateObeysTheACLAndIsStored(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic $SYS/#\n", ""))
	watcher := b.Connect(asUser("alice", "")).Subscribe(1, bridgeState("+"))
	for _, user := range []string{"bob", "alice"} {
		login := asUser(user, user)
		login.Version, login.Bridge = h.V311, true
		login.Will = &h.Message{Topic: bridgeState(user), Payload: "0", QoS: 1, Retain: true}
		bridge := b.Connect(login)
		bridge.Retain(bridgeState(user), "1")
		bridge.Drop()
	}
	b.WaitLog("will refused", "client=bob")
	h.EqualSlices(t, "states", h.Lines(watcher.ReceiveN(2)), []string{bridgeState("alice") + " 1", bridgeState("alice") + " 0"})
	for _, name := range []string{"$SYS/broker/uptime", "$SYS/broker/connection/alice", bridgeState("a/b"), bridgeState("a") + "/x"} {
		wantPuback(t, watcher, name, rcNotAuthorized)
	}
	b.Restart()
	b.Connect(asUser("alice", "")).Subscribe(1, bridgeState("+")).Want(bridgeState("alice") + " 0")
}

func TestBridgesAndOddPacketsThroughAFollower(t *testing.T) {
	t.Parallel()
	_, follower, _ := prepareTestCluster(t, h.Options{}).startAll().roles()
	wantBridgeToWork(t, follower, "mqttv311")
	wantMQTT31Leniency(t, follower)
	wantWillsToExpireLikeMessages(t, follower)
	wantCharactersRefused(t, follower)
}
