// Package torture holds the built broker to its promise while clients misbehave, rules change and
// the process is killed, or a cluster's nodes and links fail. Actors write what they did and saw in a ledger, a model that shares no code
// with the broker says what each receiver was owed, and a check compares the two. Where a race or a
// kill makes several answers right, the model lists them all.
//
// The seed fixes each actor's choices but not their interleaving, so a failure may take a few runs
// to come again. Its report has the rules and filters that were in force.
package torture

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

var (
	seed  = flag.Uint64("seed", 1, "the seed of a trial")
	kills = flag.Int("kills", 10, "how often TestTorture kills the broker")
)

// longestLife has a slow machine kill the broker after fewer messages.
const longestLife = 3 * time.Second

func TestMain(m *testing.M) { os.Exit(h.Main(m)) }

// A trial is what the actors share.
type trial struct {
	t      *testing.T
	ledger *ledger
	broker target

	remote      *brokerUnderTest // the other end of the proxy, which never fails
	hookAddress string

	// calm is set between the bursts of a cluster's load, and is cancelled by the next.
	calm     atomic.Pointer[context.Context]
	striking atomic.Bool // a cluster has a fault, or has yet to recover from one

	windDown chan struct{}  // closed when the clients are to finish what they have begun
	still    chan struct{}  // closed when the operator and the retainer are to do so too
	busy     sync.WaitGroup // the actors that have not finished it
	over     chan struct{}  // closed when they are to stop
	running  sync.WaitGroup

	streams uint64 // of random numbers, handed out so far
}

func newTrial(t *testing.T) *trial {
	tr := &trial{
		t: t, ledger: newLedger(), remote: &brokerUnderTest{broker: h.Start(t, h.Options{})},
		windDown: make(chan struct{}), still: make(chan struct{}), over: make(chan struct{}),
	}
	tr.hookAddress = tr.serveHooks()
	return tr
}

func (tr *trial) config() string {
	return fmt.Sprintf("remotes:\n  %s: {url: %q}\n", remoteName, tr.remote.broker.URL("mqtt"))
}

func TestTorture(t *testing.T) {
	t.Logf("-seed %d -kills %d", *seed, *kills)
	tr := newTrial(t)
	single := &brokerUnderTest{broker: h.Start(t, h.Options{Config: tr.config()})}
	tr.broker = single
	defer tr.stopActors()
	op := tr.startActors()

	random, began, devices := tr.newRandom(), time.Now(), &devices{trial: tr, random: tr.newRandom()}
	for kill := 0; kill < *kills && !t.Failed(); kill++ {
		before, since := tr.ledger.acknowledged.Load(), time.Now()
		devices.act()
		goal := 1 + random.Int64N(pick[int64](random, 50, 150, 600, 2000))
		h.Eventually(t, "acknowledgements", func() bool {
			got := tr.ledger.acknowledged.Load() - before
			return got >= goal || got > 0 && time.Since(since) > longestLife || t.Failed()
		})
		time.Sleep(upTo(random, 10*time.Millisecond))
		from := tr.ledger.now()
		single.crash(t, random)
		tr.ledger.write(func(now tick) { tr.ledger.kills = append(tr.ledger.kills, window{from, now}) })
	}
	t.Log("the kills took", time.Since(began).Round(time.Second))
	devices.comeBack(true)
	// The wills that the last kill left have yet to come due. The load goes on for a part of that
	// time, and then only the forwards of retained values change, which is much faster without it.
	time.Sleep(willGrace / 4)
	tr.conclude(op, devices, func() {})
}

// conclude winds the load down, and reports what the checks find. It calls prepare before each.
func (tr *trial) conclude(op *operator, devices *devices, prepare func()) {
	t := tr.t
	close(tr.windDown)
	time.Sleep(willGrace / 4)
	close(tr.still)
	tr.busy.Wait()
	if t.Failed() {
		return
	}
	result := tr.settle(op, prepare)
	devices.check(result)
	t.Log(result.figures)
	for _, heading := range slices.Sorted(maps.Keys(result.counts)) {
		t.Logf("%s: %v", heading, result.counts[heading])
	}
	for _, f := range result.faults[:min(len(result.faults), 10)] {
		t.Error(f)
	}
	if len(result.faults) > 0 {
		t.Error("faults by kind:", result.kinds)
	}
}

// startActors starts the actors, and returns the operator.
func (tr *trial) startActors() *operator {
	clients := tr.startRecording()
	for i, id := range mobileClients {
		c := tr.newClient(id, tr.broker)
		c.roams, c.durable = true, i >= cleanMobileClients
		if i%2 == 0 {
			c.versions = []h.Version{h.V5}
		}
		clients = append(clients, c)
	}
	for i, id := range gateways {
		c := tr.newClient(id, tr.broker)
		c.roams, c.gateway, c.durable = true, true, i > 0
		clients = append(clients, c)
	}
	split, share := tr.ledger.open(splitAccount()), tr.ledger.open(shareAccount())
	for _, id := range members {
		clients = append(clients, tr.newListener(id, tr.broker, splitRoot+"/#", split, tr.ledger.open(memberAccount(id))))
	}
	tr.ledger.open(failuresAccount())
	onTwoNames := tr.ledger.open(twoNamesAccount())
	for i, root := range twoNames {
		clients = append(clients, tr.newListener(fmt.Sprint("two", i), tr.broker, "$share/two/"+root+"/#", onTwoNames))
	}
	clients = append(clients,
		tr.newListener("g0", tr.broker, "$share/g/"+shareRoot+"/#", share),
		tr.newListener("g1", tr.broker, "$share/g/"+shareRoot+"/#", share),
		tr.newListener("here", tr.broker, proxiedRoot+"/#", tr.ledger.open(proxiedAccount())),
		tr.newListener("there", tr.remote, remoteRoot+"/#", tr.ledger.open(remoteAccount())),
	)
	op := &operator{trial: tr, random: tr.newRandom(), hookURL: "http://" + tr.hookAddress, revision: 1, inForce: ruleSet{}, programs: map[string]program{}}
	tr.busy.Add(len(clients) + 2)
	tr.running.Go(op.run)
	tr.running.Go(tr.newRetainer().run)
	for _, c := range clients {
		tr.running.Go(c.run)
	}
	return op
}

func (tr *trial) stopActors() {
	close(tr.over)
	tr.running.Wait()
}

// settle checks the ledger whenever arrivals pause, until nothing more is awaited or comes. Nothing can
// arrive during a check, so however long one has taken, it looks for arrivals again before it gives up.
func (tr *trial) settle(op *operator, prepare func()) *checkResult {
	const pause = 300 * time.Millisecond
	seen, since := int64(-1), time.Now()
	for ; ; time.Sleep(pause) {
		if arrived := tr.ledger.arrived.Load(); arrived != seen {
			seen, since = arrived, time.Now()
			continue
		}
		if err := op.readAllAside(); err != nil {
			tr.t.Fatal("the operator: ", err)
		}
		prepare()
		if silence, v := time.Since(since), check(tr.ledger); v.kinds[lost] == 0 || silence > h.Timeout {
			return v
		}
	}
}

func (tr *trial) newRandom() *rand.Rand {
	tr.streams++
	return rand.New(rand.NewPCG(*seed, tr.streams))
}

// pause is part of the load, and so ends with it.
func (tr *trial) pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-tr.windDown:
	case <-tr.over:
	}
}

// nextTurn is closed when an actor is to take its next step. Most of a cluster's trial is waiting, so the steps are far
// apart while that is calm.
func (tr *trial) nextTurn(random *rand.Rand, limit time.Duration) <-chan struct{} {
	const calmSlowdown = 120
	parent := context.Background()
	if calm := tr.calm.Load(); calm != nil && (*calm).Err() == nil {
		parent, limit = *calm, limit*calmSlowdown
	}
	turn, cancel := context.WithTimeout(parent, upTo(random, limit))
	context.AfterFunc(turn, cancel)
	return turn.Done()
}

// awaitTurn is part of the load, like pause.
func (tr *trial) awaitTurn(random *rand.Rand, limit time.Duration) {
	select {
	case <-tr.nextTurn(random, limit):
	case <-tr.windDown:
	case <-tr.over:
	}
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func pick[V any](random *rand.Rand, choices ...V) V { return choices[random.IntN(len(choices))] }

func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}
