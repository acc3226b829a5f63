package peer

import (
	"context"
	"net"
	"time"
)

// delayedAddress returns an address that leads to target, with each byte held back for delay in each direction.
// It lasts until ctx ends.
func delayedAddress(ctx context.Context, target string, delay time.Duration) (string, error) {
	listener, err := net.Listen("tcp", loopback(0))
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			go copyLate(far, near, delay)
			go copyLate(near, far, delay)
		}
	}()
	return listener.Addr().String(), nil
}

// copyLate closes to once from has ended.
func copyLate(to, from net.Conn, delay time.Duration) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 1024)
	go func() {
		defer close(pieces)
		buffer := make([]byte, 64<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			pieces <- piece{append([]byte{}, buffer[:n]...), time.Now().Add(delay)}
		}
	}()
	defer to.Close()
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // the other direction notices, and closes from
	}
}
