package hooks

import (
	"io"
	"net"
	"time"

	"github.com/vtmq/vtmq/internal/wire"
)

// This file makes a handshake the net.Conn that mochi is given. It yields one packet, the CONNECT.

// awaitConnect reads the first packet.
func (h *handshake) awaitConnect() error {
	for {
		if data := h.in.data(); len(data) > 0 && wire.KindOf(data[0]) != wire.Connect {
			return wire.ErrNotConnect
		}
		packet, body, err := h.peek(min(h.server.Limits.MaxPacketSize, maxConnectSize))
		if packet != nil {
			h.consume(packet)
			if h.bridge, err = wire.NormalizeConnect(packet, body); err == nil {
				h.connect, h.unread = body, packet
			}
			return err
		}
		if err == nil {
			err = h.readMore()
		}
		if err != nil {
			return err
		}
	}
}

// Read gives mochi the CONNECT.
func (h *handshake) Read(p []byte) (int, error) {
	if h.connect == nil {
		if err := h.awaitConnect(); err != nil {
			return 0, err
		}
	}
	if len(h.unread) == 0 {
		return 0, io.EOF
	}
	n := copy(p, h.unread)
	h.unread = h.unread[n:]
	return n, nil
}

// Write takes the one packet that mochi writes, the CONNACK.
func (h *handshake) Write(p []byte) (int, error) {
	h.out.sendConnack(p, h.client != nil)
	return len(p), nil
}

// The connection closes and times itself, so mochi's calls for that do nothing.

func (*handshake) Close() error                     { return nil }
func (*handshake) SetDeadline(time.Time) error      { return nil }
func (*handshake) SetReadDeadline(time.Time) error  { return nil }
func (*handshake) SetWriteDeadline(time.Time) error { return nil }
func (h *handshake) LocalAddr() net.Addr            { return h.transport.socket.LocalAddr() }
func (h *handshake) RemoteAddr() net.Addr           { return h.transport.socket.RemoteAddr() }
