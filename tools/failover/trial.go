package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/remote"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/tools/bench"
	"github.com/vtmq/vtmq/tools/client"
	"github.com/vtmq/vtmq/tools/peer"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// catalogueTopics is how many topics a catalogue takes by default.
	catalogueTopics = 100_000
	settleTimeout   = time.Minute
	// The clients publish for margin before a fault, and after the cluster has a leader again.
	margin = 500 * time.Millisecond
)

// A trial is one cluster, through all faults.
type trial struct {
	sessions, retained, connected int
	cluster                       *peer.Cluster
}

func deviceID(n int) string { return fmt.Sprint("device", n) }

func topicOf(root string, n int) string { return fmt.Sprintf("%s/%d/%d", root, n/1000, n%1000) }

func sample() message.Message {
	return message.Message{Payload: make([]byte, 64), QoS: message.AtLeastOnce}
}

// unread is the reader of a queue that has delivered nothing.
type unread struct{}

func (unread) Progress() storage.Progress { return storage.Progress{Next: 1} }

// fill writes the store that such a fleet would leave, which is much quicker than to play the fleet.
func (t *trial) fill(dir string) (err error) {
	store, err := storage.Open(storage.Options{Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, store.Close()) }()
	_, err = store.Load()
	now, m := time.Now(), sample()
	for n := 0; n < max(t.sessions, t.retained) && err == nil; n++ {
		if n < t.sessions {
			id, name := store.NewID(), topicOf("commands", n)
			store.SaveSession(storage.Session{ID: id, Client: virtualtopic.Client{ID: deviceID(n)}, Expiry: 86_400, DisconnectedAt: now})
			store.SaveSubscription(id, message.Subscription{Filter: name, QoS: m.QoS})
			store.OpenQueue(id, unread{}).Append(storage.Entry{Envelope: message.Envelope{Name: name, QoS: m.QoS}, Body: storage.NewBody(&m)})
		}
		if name := topicOf("state", n); n < t.retained {
			store.SaveRetained(&storage.RetainedValue{Name: name, PublishedAs: name, Stamp: now.UnixNano(), Body: storage.NewBody(&m)})
			if n < catalogueTopics {
				store.SaveTopic(storage.KnownTopic{Topic: name, Seen: now})
			}
		}
		if n%2000 == 0 {
			err = store.Wait(store.Latest())
		}
	}
	return err
}

// askCluster runs the command cluster.
func askCluster(ctx context.Context, node *peer.Process, request control.Request) (*control.ClusterView, error) {
	connection, err := remote.Connect(ctx, node.Server)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	_, reply, err := connection.Run(ctx, "cluster", request)
	if err == nil && !reply.OK {
		err = errors.New(reply.Error)
	}
	return reply.Cluster, err
}

// awaitView returns what a node says of the cluster, once that passes a test.
func awaitView(ctx context.Context, node *peer.Process, test func(*control.ClusterView) bool) (*control.ClusterView, error) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	for {
		view, err := askCluster(ctx, node, control.Request{})
		if err == nil && test(view) {
			return view, nil
		}
		if !wait.Sleep(ctx, margin, nil) {
			return nil, errors.Join(errors.New("the cluster has not settled"), err)
		}
	}
}

// measure returns the pause of one fault, and starts the node again.
func (t *trial) measure(ctx context.Context, f fault) (time.Duration, error) {
	nodes := t.cluster.Nodes
	view, err := awaitView(ctx, nodes[0], func(v *control.ClusterView) bool { return v.Healthy })
	if err != nil {
		return 0, err
	}
	at := slices.IndexFunc(view.Nodes, func(n control.NodeView) bool { return (n.Name == view.Leader) == f.ofLeader })
	victim, others := nodes[at], slices.Delete(slices.Clone(nodes), at, at+1)

	clients := make([]*client.Client, len(others)+t.connected)
	defer func() {
		for _, c := range clients {
			if c != nil {
				c.Disconnect(client.DisconnectTimeout)
			}
		}
	}()
	err = bench.ForEach(ctx, "client", len(clients), 100, func(ctx context.Context, n int) (err error) {
		clients[n], err = client.Connect(ctx, others[n%len(others)].Server, client.Options{ID: fmt.Sprint("client", n), Timeout: settleTimeout})
		return err
	})
	if err != nil {
		return 0, err
	}

	var done atomic.Bool
	var publishers errgroup.Group
	longest := make([]time.Duration, len(others))
	for i, c := range clients[:len(others)] {
		publishers.Go(func() (err error) {
			for ; err == nil && !done.Load(); time.Sleep(2 * time.Millisecond) {
				began := time.Now()
				c.Publish("probe", sample())
				_, err = c.Expect(wire.Puback)
				longest[i] = max(longest[i], time.Since(began))
			}
			return err
		})
	}
	time.Sleep(margin)
	if err = f.inflict(ctx, victim, view.Nodes[at].Name); err == nil {
		_, err = awaitView(ctx, others[0], func(v *control.ClusterView) bool {
			return v.Available && v.Leader != view.Nodes[at].Name && v.Nodes[at].State != "follower"
		})
		time.Sleep(margin)
	}
	done.Store(true)
	if err := cmp.Or(err, publishers.Wait(), t.check(ctx, others[0])); err != nil {
		return 0, err
	}
	return slices.Max(longest), victim.Restart(ctx)
}

// check requires the last session's message and the last retained value. It acknowledges neither.
func (t *trial) check(ctx context.Context, node *peer.Process) error {
	c, err := client.Connect(ctx, node.Server, client.Options{ID: deviceID(t.sessions - 1), Persistent: true})
	if err != nil {
		return err
	}
	defer c.Disconnect(client.DisconnectTimeout)
	if _, err := c.Expect(wire.Publish); err != nil {
		return fmt.Errorf("a session's message: %w", err)
	}
	reader, err := client.Connect(ctx, node.Server, client.Options{})
	if err != nil {
		return err
	}
	defer reader.Disconnect(client.DisconnectTimeout)
	if err = reader.Subscribe(ctx, topicOf("state", t.retained-1), 0); err == nil {
		_, err = reader.Expect(wire.Publish)
	}
	return err
}
