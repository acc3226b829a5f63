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

// A core is a broker on this node, and the hosts that serve lines to it.
type core struct {
	Service
	store *storage.Store
	log   *slog.Logger

	closing context.Context
	stop    context.CancelFunc
	mu      sync.Mutex // held to add to hosts
	hosts   sync.WaitGroup
}

func newCore(service Service, store *storage.Store, log *slog.Logger) *core {
	c := &core{Service: service, store: store, log: log}
	c.closing, c.stop = context.WithCancel(context.Background())
	return c
}

func (c *core) whenClosing(then func()) (forget func() bool) {
	return context.AfterFunc(c.closing, then)
}

// start runs work unless the core is closing, and reports whether it does.
func (c *core) start(work func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closing.Err() != nil {
		return false
	}
	c.hosts.Go(work)
	return true
}

// localLine is a line within the process, for the node's own edge.
func (c *core) localLine() io.ReadWriteCloser {
	near, far := net.Pipe()
	if !c.start(func() { c.serve(far) }) {
		far.Close()
	}
	return near
}

// close ends the lines first, so that no connection hears of the broker's end.
func (c *core) close() {
	c.store.PrepareToClose()
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.hosts.Wait()
	c.Close()
}

// An isolatedStore has what the cluster's store held, and takes nothing that must last.
type isolatedStore struct {
	storage.Backend
	held storage.Snapshot
}

func (s isolatedStore) Load() (storage.Snapshot, error) {
	_, err := s.Backend.Load()
	return storage.Snapshot{Rules: s.held.Rules, Retained: s.held.Retained, Topics: s.held.Topics, History: s.held.History, Identity: s.held.Identity}, err
}

func (isolatedStore) Full() error { return broker.ErrIsolated }

// openIsolated starts a broker on a scratch store, with the rules as this node last knew them.
func (n *Node) openIsolated() (*core, error) {
	options := n.options.Store
	options.Dir, options.Sync, options.OnCommit, options.MinFree = filepath.Join(options.Dir, "isolated"), false, nil, 0
	held := noRules()
	err := os.RemoveAll(options.Dir)
	if err == nil && n.replica.store != nil {
		held, err = n.replica.store.Peek()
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
	service, err := n.options.Open(isolatedStore{store, held}, func(io.Writer) error { return broker.ErrIsolated }, broker.Isolated)
	if err != nil {
		discard()
		return nil, err
	}
	closeBroker := service.Close
	service.Close = func() {
		closeBroker()
		discard()
	}
	return newCore(service, store, n.log), nil
}
