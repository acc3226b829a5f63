package cluster

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/storage"
)

// A Service is a running broker with its commands, as the program wires them.
type Service struct {
	Broker     *broker.Broker
	Controller broker.Controller
	Close      func()
}

// An Opener starts a Service on a store. backup writes a backup of that store.
type Opener func(store storage.Backend, backup func(io.Writer) error, role broker.Role) (Service, error)

// A localBroker is a broker that runs on this node, as the leader or in isolation, with the goroutines that
// serve nodes' connections to it.
type localBroker struct {
	Service
	store *storage.Store
	log   *slog.Logger

	closing context.Context
	stop    context.CancelFunc
	mu      sync.Mutex // held while adding to workers
	workers sync.WaitGroup
}

func newLocalBroker(service Service, store *storage.Store, log *slog.Logger) *localBroker {
	c := &localBroker{Service: service, store: store, log: log}
	c.closing, c.stop = context.WithCancel(context.Background())
	return c
}

func (c *localBroker) whenClosing(then func()) (forget func() bool) {
	return context.AfterFunc(c.closing, then)
}

// start runs work on a goroutine and returns true, unless the broker is closing.
func (c *localBroker) start(work func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing.Err() != nil {
		return false
	}
	c.workers.Go(work)
	return true
}

// localStream returns an in-process stream to the broker, for this node's own edge.
func (c *localBroker) localStream() io.ReadWriteCloser {
	near, far := net.Pipe()
	if !c.start(func() { c.serve(far) }) {
		far.Close()
	}
	return near
}

// close ends the streams before it stops the broker, so that no client is told of the stop and all can rejoin
// the next leader.
func (c *localBroker) close() {
	c.store.PrepareToClose()
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.workers.Wait()
	c.Close()
}

// An isolatedStore starts with the rules, retained values and history of the replica. It always reports that
// it is full, so the broker refuses whatever would have to be stored.
type isolatedStore struct {
	storage.Backend
	snapshot storage.Snapshot
}

func (s isolatedStore) Load() (storage.Snapshot, error) {
	_, err := s.Backend.Load()
	return storage.Snapshot{Rules: s.snapshot.Rules, Retained: s.snapshot.Retained, Topics: s.snapshot.Topics, History: s.snapshot.History, Identity: s.snapshot.Identity}, err
}

func (isolatedStore) Full() error { return broker.ErrIsolated }

// openIsolated starts a broker on a scratch store, with the rules as this node last knew them.
func (n *Node) openIsolated() (*localBroker, error) {
	options := n.options.Store
	options.Dir, options.Sync, options.OnCommit, options.MinFree = filepath.Join(options.Dir, "isolated"), false, nil, 0
	snapshot := noRules()
	err := os.RemoveAll(options.Dir)
	if err == nil && n.replica.store != nil {
		snapshot, err = n.replica.store.Peek()
	}
	if err != nil {
		return nil, err
	}
	store, err := storage.Open(options)
	if err != nil {
		return nil, err
	}
	discard := func() {
		store.Close()
		os.RemoveAll(options.Dir)
	}
	service, err := n.options.Open(isolatedStore{store, snapshot}, func(io.Writer) error { return broker.ErrIsolated }, broker.Isolated)
	if err != nil {
		discard()
		return nil, err
	}
	closeBroker := service.Close
	service.Close = func() {
		closeBroker()
		discard()
	}
	return newLocalBroker(service, store, n.log), nil
}
