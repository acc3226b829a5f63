package hooks

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestPanicOfTheDecoderIsARefusal(t *testing.T) {
	c := &conn{server: &Server{Options: Options{Log: slog.New(slog.DiscardHandler)}}}
	err := c.decoding(func() error {
		// mochi reads past the end of a SUBSCRIBE whose filter has no options.
		return (&packets.Packet{ProtocolVersion: 5}).SubscribeDecode([]byte("\x00\x01\x00\x00\x01a"))
	})
	if err == nil || !strings.Contains(err.Error(), "could not decode") {
		t.Errorf("got %v, want a refusal", err)
	}
}
