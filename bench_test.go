package vtmq_test

import (
	"bytes"
	"io"
	"testing"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	h "github.com/vtmq/vtmq/integration/harness"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

const batchSize = 500

// startRelay returns a function that sends a batch of QoS 0 messages through a server to one subscriber,
// over loopback, and waits for them all.
func startRelay(t testing.TB, hooks ...mqtt.HookLoadConfig) (relayBatch func()) {
	s := serve(t, testOptions(t), hooks...)
	sub, pub := connect(t, s, as("bob", "sub")).Subscribe(0, "plant/#"), connect(t, s, as("bob", "pub"))
	batch := bytes.Repeat(h.Message{Topic: "plant/line1/temp", Payload: string(make([]byte, 64))}.Encode(h.V5, 0), batchSize)
	received := make([]byte, len(batch))
	return func() {
		pub.Send(batch)
		_, err := io.ReadFull(sub.Conn, received)
		st.Must(t, err)
	}
}

var (
	loginHook   = funcHook{allow: func(*mqtt.Client, string) bool { return true }}
	publishHook = funcHook{publish: func(_ *mqtt.Client, pk packets.Packet) (packets.Packet, error) { return pk, nil }}
)

// The count is of the whole process, so this test does not run in parallel.
func TestWithNoPublishOrACLHookAMessageAllocatesNothing(t *testing.T) {
	for _, hooks := range [][]mqtt.HookLoadConfig{nil, {loginHook.on(mqtt.OnConnectAuthenticate, mqtt.OnDisconnect, mqtt.OnSubscribed, mqtt.OnWill)}} {
		if n := testing.AllocsPerRun(20, startRelay(t, hooks...)) / batchSize; n > 0.1 {
			t.Errorf("with %d hooks, a message costs %v allocations", len(hooks), n)
		}
	}
}

// BenchmarkHooks reports the cost of one message. The hooks do nothing, apart from mochi's ledger.
func BenchmarkHooks(b *testing.B) {
	for _, tt := range []struct {
		name  string
		hooks []mqtt.HookLoadConfig
	}{
		{"none", nil},
		{"login", []mqtt.HookLoadConfig{loginHook.on(mqtt.OnConnectAuthenticate)}},
		{"acl", []mqtt.HookLoadConfig{allowAll()}},
		{"ledger", []mqtt.HookLoadConfig{ledger()}},
		{"publish", []mqtt.HookLoadConfig{publishHook.on(mqtt.OnPublish)}},
	} {
		b.Run(tt.name, func(b *testing.B) {
			relayBatch := startRelay(b, tt.hooks...)
			b.ReportAllocs()
			b.ResetTimer()
			for sent := 0; sent < b.N; sent += batchSize {
				relayBatch()
			}
		})
	}
}
