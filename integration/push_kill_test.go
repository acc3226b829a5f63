//go:build unix

package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/kafka/kafkatest"
)

var (
	pushKills = flag.Int("push-kills", 2, "how often TestKillsLeaveEachMessageOnceInPostgresAndInOrderInKafka kills the broker, and the database")
	pushKafka = flag.String("push-kafka", "", "host:port of a real Kafka for that test, which makes topics by itself")
)

// A numberLoad publishes each number once, on one of a few topics, and notes those that are acknowledged.
type numberLoad struct {
	next         int
	acknowledged []int
}

const loadTopics = 5

// start publishes until the connection ends, or stop is called.
func (l *numberLoad) start(c *h.Client) (stop func()) {
	const window, most = 40, 100_000
	done := make(chan struct{})
	go func() {
		defer close(done)
		for end, pace := l.next+most, time.Tick(5*time.Millisecond); l.next < end; <-pace {
			first, packets := l.next, make([][]byte, window)
			for i := range packets {
				packets[i] = h.Message{Topic: fmt.Sprint("load/", l.next%loadTopics), Payload: strconv.Itoa(l.next), QoS: 1}.Encode(c.Version, c.NextID())
				l.next++
			}
			if c.Write(packets...) != nil {
				return
			}
			for i := range window {
				if ack, err := c.Read(h.PUBACK); err != nil {
					return
				} else if ack.Code == 0 {
					l.acknowledged = append(l.acknowledged, first+i)
				}
			}
		}
	}()
	return func() {
		c.Drop()
		<-done
	}
}

// wantOnce requires that a table has every acknowledged number, and none twice.
func (l *numberLoad) wantOnce(t *testing.T, db *h.Postgres, table string) {
	t.Helper()
	times := map[string]int{}
	for _, number := range db.Query("select payload from " + table) {
		if times[number]++; times[number] > 1 {
			t.Fatalf("%s is in the table twice", number)
		}
	}
	for _, number := range l.acknowledged {
		if times[strconv.Itoa(number)] == 0 {
			t.Fatalf("%d was acknowledged, and is not in the table", number)
		}
	}
	t.Logf("%d were acknowledged, and the table has %d", len(l.acknowledged), len(times))
}

// awaitMore waits until a push has delivered more than it has now.
func (w outboundWatcher) awaitMore(id string) {
	w.t.Helper()
	before := -1
	w.until(id, "delivered more", func(v outboundView) bool {
		if before < 0 {
			before = v.Delivered
		}
		return v.Delivered > before
	})
}

func TestKillsLeaveEachMessageOnceInPostgresAndInOrderInKafka(t *testing.T) {
	t.Parallel()
	db, b := h.StartPostgres(t), h.Start(t, h.Options{})
	db.Query("alter system set synchronous_commit = off") // with which a kill would lose commits, from the next start on
	servers, kafkaTopic, disturbKafka := []string{*pushKafka}, fmt.Sprint("load", time.Now().Unix()), func() {}
	if *pushKafka == "" {
		cluster := kafkatest.NewCluster(t, kfake.SeedTopics(3, kafkaTopic))
		servers, disturbKafka = cluster.ListenAddrs(), cluster.ShufflePartitionLeaders
	}
	w := outboundWatcher{t, b}
	toTable, toKafka := w.make("push", "load/#", db.URL, "--table", "messages"), w.make("push", "load/#", "kafka://"+strings.Join(servers, ",")+"/"+kafkaTopic)

	var load numberLoad
	random := rand.New(rand.NewPCG(1, 1))
	atAnyMoment := func() {
		w.awaitMore(toTable)
		time.Sleep(time.Duration(random.IntN(50_000)) * time.Microsecond)
	}
	for range *pushKills {
		stop := load.start(b.Connect(h.Login{}))
		atAnyMoment()
		db.Kill()
		disturbKafka()
		db.Start()
		atAnyMoment()
		b.Kill()
		stop()
		b.Start()
	}
	c := b.Connect(h.Login{})
	for i := range loadTopics {
		c.Pub(fmt.Sprint("load/", i), strconv.Itoa(load.next+i))
	}
	for _, id := range []string{toTable, toKafka} {
		w.until(id, "delivered all", func(v outboundView) bool { return v.Delivered == v.Accepted })
	}
	load.wantOnce(t, db, "messages")

	seen, latest, ended, repeats := map[int]bool{}, map[string]int{}, 0, 0
	kafkatest.Read(t, servers, kafkaTopic, func(record *kgo.Record) bool {
		number, _ := strconv.Atoi(string(record.Value))
		if seen[number] {
			repeats++
			return false
		} else if number < latest[string(record.Key)] {
			t.Fatalf("%d first comes after %d on %s", number, latest[string(record.Key)], record.Key)
		} else if number >= load.next {
			ended++
		}
		seen[number], latest[string(record.Key)] = true, number
		return ended == loadTopics
	})
	for _, number := range load.acknowledged {
		if !seen[number] {
			t.Fatalf("%d was acknowledged, and is not in Kafka", number)
		}
	}
	t.Logf("Kafka has %d, and %d repeats", len(seen), repeats)
}

func TestALeaderThatWakesAfterAFailoverWritesNoRowTwice(t *testing.T) {
	t.Parallel()
	db, c := h.StartPostgres(t), prepareTestCluster(t, h.Options{}).startAll()
	leader, follower, _ := c.roles()
	// Slow inserts leave the leader with a backlog in hand, and most likely with the lock of its positions.
	db.Query(`create table messages (time timestamptz, topic text, client text, payload jsonb);
		create function slow() returns trigger language plpgsql as 'begin perform pg_sleep(0.1); return null; end';
		create trigger slow after insert on messages execute function slow()`)
	w := outboundWatcher{t, follower}
	id := w.make("push", "load/#", db.URL, "--table", "messages")
	var load numberLoad
	stop := load.start(leader.Connect(h.Login{}))
	w.awaitMore(id)
	h.Freeze(t, leader.PID())
	stop()
	h.Eventually(t, "another leader", func() bool {
		view := c.view(follower)
		return view.Leader != "" && view.Leader != c.name(leader)
	})
	leader.Signal(syscall.SIGCONT)
	stop = load.start(follower.Connect(h.Login{}))
	w.awaitMore(id)
	stop()
	w.until(id, "delivered all", func(v outboundView) bool { return v.Delivered == v.Accepted })
	load.wantOnce(t, db, "messages")
}
