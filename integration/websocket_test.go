package integration

import (
	"slices"
	"testing"

	"github.com/coder/websocket"

	h "github.com/vtmq/vtmq/integration/harness"
)

// oneWholeConversation connects, subscribes and publishes without waiting for answers.
func oneWholeConversation() []byte {
	return slices.Concat(
		h.Login{}.Encode(),
		h.Frame(h.SUBSCRIBE, 2, h.Uint16(1), h.Props{}.Encode(h.V5), h.Text("t"), []byte{0}),
		h.Message{Topic: "t", Payload: "first"}.Encode(h.V5, 0),
		h.Message{Topic: "t", Payload: "second"}.Encode(h.V5, 0),
	)
}

func wantWholeConversation(t *testing.T, c *h.Client) {
	t.Helper()
	h.Equal(t, "first packet", c.Expect().Kind, h.CONNACK)
	h.EqualSlices(t, "SUBACK", c.Expect(h.SUBACK).Codes, []byte{0})
	h.EqualSlices(t, "messages", h.Lines(c.ReceiveN(2)), []string{"t first", "t second"})
	c.Disconnect()
}

func TestWebSocketMessagesNeedNotAlignWithPackets(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Listen: h.WithWebSocket})
	for _, size := range []int{1, 7, 1000} {
		c := h.NewClient(t, h.DialWebSocket(t, b.URL("ws")+"/any/path"))
		for piece := range slices.Chunk(oneWholeConversation(), size) {
			c.Send(piece)
		}
		wantWholeConversation(t, c)
	}
}

func TestWebSocketCarriesLargeMessages(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Listen: h.WithWebSocket})
	c := h.ConnectPaho3(t, h.Paho3Options(b.URL("ws")+"/mqtt", h.V311, "browser"))
	c.Must(c.Subscribe("t", 1, nil))
	payload := slices.Repeat([]byte("0123456"), 150_000)
	c.Must(c.Publish("t", 1, false, payload))
	h.EqualSlices(t, "payload", c.Next().Payload(), payload)
}

func TestWebSocketTextMessageClosesTheConnection(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Listen: h.WithWebSocket})
	ws := h.OpenWebSocket(t, b.URL("ws"))
	h.Equal(t, "subprotocol", ws.Subprotocol(), "mqtt")
	if err := ws.Write(t.Context(), websocket.MessageText, h.Login{Version: h.V311, ID: "c"}.Encode()); err != nil {
		t.Fatal(err)
	}
	c := h.NewClient(t, websocket.NetConn(t.Context(), ws, websocket.MessageBinary))
	c.WaitClosed()
	h.Equal(t, "packets in answer", len(c.Unread()), 0)
}

func TestLostWebSocketPublishesItsWill(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Listen: h.WithWebSocket})
	watcher := b.Connect(h.Login{}).Subscribe(1, "will")
	h.NewClient(t, h.DialWebSocket(t, b.URL("ws"))).MustConnect(h.Login{Will: willOn("will")}).Drop()
	h.Equal(t, "will", watcher.Receive().Line(), "will gone")
}
