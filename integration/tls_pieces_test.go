package integration

import (
	"crypto/tls"
	"net"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A splitConn calls between, unless that is nil, in the middle of each write.
type splitConn struct {
	net.Conn
	between func()
}

func (c *splitConn) Write(p []byte) (int, error) {
	first, err := c.Conn.Write(p[:len(p)/2])
	if err != nil {
		return first, err
	}
	if c.between != nil {
		c.between()
	}
	second, err := c.Conn.Write(p[first:])
	return first + second, err
}

func TestATLSRecordMayArriveInPieces(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t, "ca")
	b, trust := startTLS(t, ca, ""), ca.trust(nil)
	subscriber := tlsClient(t, b, "mqtts", trust).MustConnect(asUser("alice", "")).Subscribe(1, "alice/t")
	socket, err := net.Dial("tcp", b.Address("mqtts"))
	if err != nil {
		t.Fatal(err)
	}
	split := &splitConn{Conn: socket}
	trust.ServerName = "127.0.0.1"
	publisher := h.NewClient(t, tls.Client(split, trust)).MustConnect(asUser("alice", ""))
	split.between = subscriber.Ping // by then the broker has had the first half
	for _, payload := range []string{"a", "b", "c"} {
		publisher.Pub("alice/t", payload)
		h.Equal(t, "the payload", subscriber.Receive().Payload, payload)
	}
	split.between = nil
}
