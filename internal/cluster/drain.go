package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/message"
)

const (
	// drainDelay lets the reply to the command reach its client, and a load balancer see /healthz fail, before any client is moved.
	drainDelay = time.Second
	// A drain closes leastDrainRate connections a second, or more if it would otherwise take longer than drainTime.
	leastDrainRate = 20
	drainTime      = 30 * time.Second
	// drainHandOverTimeout bounds one attempt to hand the lead over. The next tick makes another.
	drainHandOverTimeout = 10 * time.Second
)

var errDraining = message.Refuse(message.ServerUnavailable, "this node is being drained; use another node")

// A nodeRequest is what one node asks of another. The answer is empty.
type nodeRequest string

const (
	pingNode   nodeRequest = "ping"
	drainNode  nodeRequest = "drain"
	resumeNode nodeRequest = "resume"
)

func nodeSubject(name string) string { return "vtmq.node." + name }

func (n *Node) askNode(name string, request nodeRequest) error {
	_, err := n.network.conn.Request(nodeSubject(name), []byte(request), 2*requestTimeout)
	return err
}

func (n *Node) listenForNodeRequests() error {
	_, err := n.network.conn.Subscribe(nodeSubject(n.options.Settings.Name), func(msg *nats.Msg) {
		if request := nodeRequest(msg.Data); request == drainNode || request == resumeNode {
			n.setDraining(request == drainNode)
		}
		_ = msg.Respond(nil) // whoever asked notices silence
	})
	return err
}

func (n *Node) setDraining(on bool) {
	if n.Edge.draining.Swap(on) != on {
		n.updateState(func(a *announcement) { a.Draining, a.Drained = on, false })
		n.log.Info(map[bool]string{true: "draining: this node takes no new clients, and moves the others off", false: "this node takes clients again"}[on])
	}
}

// A drain is the progress of one. Its zero value stands for none.
type drain struct {
	began   time.Time
	perTick int
}

// drainStep is called once a tick. While the node is to be drained, it hands the lead over and closes some connections.
func (n *Node) drainStep(d *drain) {
	if e := n.roster().find(n.options.Settings.Name); e != nil && e.Removing {
		n.setDraining(true)
	}
	switch {
	case !n.Edge.draining.Load():
		*d = drain{}
		return
	case d.began.IsZero():
		*d = drain{time.Now(), max(int(leastDrainRate*tick/time.Second), n.Edge.connections()/int(drainTime/tick)+1)}
	}
	if time.Since(d.began) < drainDelay {
		return
	}
	ctx, cancel := context.WithTimeout(n.ctx, drainHandOverTimeout)
	defer cancel()
	if err := n.handOver(ctx); err != nil {
		n.log.Debug("cannot hand the lead over yet", "error", err)
		return
	}
	// The embedding program's own connection has no other node to go to.
	conns := slices.DeleteFunc(n.Edge.listConns(), func(ec *edgeConn) bool { return ec.hello.Login.User == access.InProcessUser })
	n.updateState(func(a *announcement) { a.Drained = a.Draining && len(conns) == 0 })
	moved := 0
	for _, ec := range conns {
		if moved < d.perTick && ec.moveAway() {
			moved++
		}
	}
}
