// Command floor is the least that any broker must do for a lone message: one read, and its share of a write.
// tools/compare runs it beside the brokers, to show how much of their CPU time is the kernel's.
//
//	floor PORT
//
// It is no broker. It takes each read for one short packet, copies every PUBLISH to the last client
// that subscribed, acknowledges at once, and keeps nothing.
package main

import (
	"cmp"
	"errors"
	"log"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/tools/client"
)

func main() {
	port, err := strconv.Atoi(os.Args[len(os.Args)-1])
	if err == nil {
		err = serve(port)
	}
	log.Fatal(err)
}

func serve(port int) error {
	listener, listenErr := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	epoll, epollErr := unix.EpollCreate1(0)
	watch := func(fd int, events uint32) error {
		return unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
	}
	if err := cmp.Or(listenErr, epollErr,
		unix.SetsockoptInt(listener, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.Bind(listener, &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}),
		unix.Listen(listener, unix.SOMAXCONN), watch(listener, unix.EPOLLIN)); err != nil {
		return err
	}
	var r relay
	for events := make([]unix.EpollEvent, 256); ; r.flush() {
		n, err := unix.EpollWait(epoll, events, -1)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		for _, event := range events[:max(n, 0)] {
			if fd := int(event.Fd); fd != listener {
				r.read(fd)
			} else if accepted, _, err := unix.Accept(listener); err != nil {
				return err
			} else if err := watch(accepted, unix.EPOLLIN|unix.EPOLLET); err != nil {
				return err
			}
		}
	}
}

// A relay ignores a write that fails, since the load generator counts what is lost.
type relay struct {
	subscriber int
	pending    []byte
	buffer     [64 << 10]byte
}

func (r *relay) read(fd int) {
	n, _, err := unix.Recvfrom(fd, r.buffer[:], unix.MSG_DONTWAIT)
	if n < 4 {
		if !errors.Is(err, unix.EAGAIN) { // a DISCONNECT, or the end
			unix.Close(fd)
		}
		return
	}
	var answer []byte
	switch p := (client.Packet{First: r.buffer[0], Body: r.buffer[2:n]}); p.Kind() {
	case wire.Connect:
		answer = []byte{byte(wire.Connack) << 4, 2, 0, 0}
	case wire.Subscribe:
		r.subscriber, answer = fd, []byte{byte(wire.Suback) << 4, 3, p.Body[0], p.Body[1], r.buffer[n-1]}
	case wire.Publish:
		r.pending = append(r.pending, r.buffer[:n]...)
		if id, _, _ := p.SplitPublish(); id != 0 {
			answer = []byte{byte(wire.Puback) << 4, 2, byte(id >> 8), byte(id)}
		}
	}
	if answer != nil {
		_, _ = unix.Write(fd, answer)
	}
}

func (r *relay) flush() {
	if len(r.pending) > 0 {
		_, _ = unix.Write(r.subscriber, r.pending)
		r.pending = r.pending[:0]
	}
}
