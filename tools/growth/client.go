package main

import (
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/tools/client"
)

// answerTimeout is how long a client waits for its next packet.
const answerTimeout = time.Minute

var dialled atomic.Uint32

func (t *trial) connect(options client.Options) (*client.Client, error) {
	// The kernel is slow to find a free port once one address has used half of them.
	dialer := net.Dialer{Timeout: answerTimeout, LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, byte(1+dialled.Add(1)%64))}}
	conn, err := dialer.Dial("tcp", t.broker.Server.HostPort())
	if err != nil {
		return nil, err
	}
	_ = conn.(*net.TCPConn).SetLinger(0) // so that closing it keeps no port in TIME_WAIT
	options.Timeout = answerTimeout
	return client.LogIn(t.ctx, conn, nil, options)
}

// subscriber connects and subscribes.
func (t *trial) subscriber(options client.Options, filter string, qos message.QoS) (*client.Client, error) {
	c, err := t.connect(options)
	if err != nil {
		return nil, err
	}
	if err := c.Subscribe(t.ctx, filter, byte(qos)); err != nil {
		return nil, errors.Join(err, c.Conn.Close())
	}
	return c, nil
}

// resume connects to a session that must be there.
func (t *trial) resume(options client.Options) (*client.Client, error) {
	c, err := t.connect(options)
	if err == nil && !c.Resumed {
		return nil, errors.Join(fmt.Errorf("the session of %q is lost", options.ID), c.Conn.Close())
	}
	return c, err
}

// leave fails if anything more was on its way.
func leave(c *client.Client) error {
	defer c.Conn.Close()
	return c.Ping()
}
