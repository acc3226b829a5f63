package cluster

import (
	"bytes"
	"context"
	flags "flag"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestMain(m *testing.M) {
	// The command mux can still ask for a longer or a different run.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "3", "rapid.nofailfile": "true"} {
		if err := flags.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	os.Exit(m.Run())
}

func TestContract(t *testing.T) {
	t.Parallel()
	st.Run(t, func(t st.T) st.Medium { return newFailoverStore(t) })
}

// A failoverStore is a real log, and the nodes that lead on it one after another. Each has
// nothing but what it has read there.
type failoverStore struct {
	t       st.T
	dir     string
	conn    *nats.Conn
	journal *clusterLog
	nodes   int
	leader  *Node
}

func newFailoverStore(t st.T) *failoverStore {
	t.Helper()
	dir, err := os.MkdirTemp("", "vtmq-cluster")
	st.Must(t, err)
	t.Cleanup(func() { st.Must(t, os.RemoveAll(dir)) })
	embedded, err := server.NewServer(&server.Options{DontListen: true, JetStream: true, StoreDir: dir, NoSigs: true, NoLog: true})
	st.Must(t, err)
	embedded.Start()
	t.Cleanup(embedded.Shutdown)
	st.Equal(t, "NATS is ready", embedded.ReadyForConnections(time.Minute), true)
	s := &failoverStore{t: t, dir: dir}
	s.conn, err = nats.Connect("", nats.InProcessServer(embedded), nats.Timeout(time.Minute))
	st.Must(t, err)
	t.Cleanup(s.conn.Close)
	st.Eventually(t, "there is a log", func() bool {
		s.journal, err = openLog(context.Background(), s.conn, 1)
		return err == nil
	})
	return s
}

// newNode has an empty store, and runs no goroutine of its own.
func (s *failoverStore) newNode() *Node {
	s.t.Helper()
	s.nodes++
	name := strconv.Itoa(s.nodes)
	n := &Node{Edge: new(Edge), runID: name, clusterLog: s.journal, network: &network{conn: s.conn}, log: slog.New(slog.DiscardHandler)}
	n.options.Store = storage.Options{Dir: filepath.Join(s.dir, name), MaxMessage: 1 << 20}
	var err error
	n.replica, err = openReplica(n.options.Store, n.log)
	st.Must(s.t, err)
	s.t.Cleanup(func() { st.Must(s.t, n.replica.closeStore()) })
	st.Must(s.t, n.replica.store.StandBy(nil)) // with no keeper, a snapshot has everything
	return n
}

func (s *failoverStore) Open() (storage.Backend, error) {
	ctx, n := context.Background(), s.newNode()
	var term uint64
	st.Eventually(s.t, "a claim holds", func() bool {
		if moved, _ := n.replica.follow(ctx, s.journal); !moved {
			term, _ = n.claim(ctx, n.replica.read.Seq+1, claimRecord)
		}
		return term != 0
	})
	s.leader = n
	lt, err := n.beginTerm(term)
	if err == nil {
		lt.appender.mayRunAhead.Store(true)
	}
	return n.replica.store, err
}

func (s *failoverStore) Close() error { return s.leader.replica.closeStore() }

// Leftovers reads the keys from a backup.
func (s *failoverStore) Leftovers() (count int, err error) {
	var backup bytes.Buffer
	if err := s.leader.replica.store.Backup(&backup); err != nil {
		return 0, err
	}
	_, rest, _ := bytes.Cut(backup.Bytes(), []byte("\n"))
	r := reader{data: rest}
	r.number()
	for key := r.bytes(); len(key) > 0; key = r.bytes() {
		if r.bytes(); strings.ContainsRune("cbkvwx", rune(key[0])) {
			count++
		}
	}
	return count, r.err
}
