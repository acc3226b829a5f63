package session_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// A receiver is a client that keeps its side of QoS 2, and checks each packet that it is sent.
type receiver struct {
	*client
	window     int
	unanswered []packet        // of this connection
	held       map[uint16]bool // packet IDs between PUBLISH and PUBREL
	latest     map[string]int  // by topic, the highest label so far
	received   map[int]int     // by label, how often; shared by all receivers
}

func (r *receiver) receive() (some bool) {
	t := r.f.t
	for _, p := range r.read() {
		some, r.unanswered = true, append(r.unanswered, p)
		if p.pubrel {
			delete(r.held, p.id)
			continue
		}
		if len(r.unanswered) > r.window {
			t.Fatalf("%d packets are unanswered, with a Receive Maximum of %d", len(r.unanswered), r.window)
		}
		if r.held[p.id] {
			continue
		}
		n, _ := strconv.Atoi(p.label)
		if r.received[n]++; r.received[n] > 1 && p.qos == 2 {
			t.Fatalf("QoS 2 message %d came twice", n)
		} else if r.received[n] == 1 && n < r.latest[p.topic] && p.topic != "group" {
			t.Fatalf("on %s, %d came after %d", p.topic, n, r.latest[p.topic])
		}
		r.held[p.id], r.latest[p.topic] = p.qos == 2, max(n, r.latest[p.topic])
	}
	return some
}

func (r *receiver) answerOldest(count int) {
	for _, p := range r.unanswered[:count] {
		r.answer(p)
	}
	r.unanswered = r.unanswered[count:]
}

func (r *receiver) connect(window int) {
	r.window, r.unanswered = window, nil
	r.client.connect(window)
}

// Whatever the order of publishes, answers, disconnects, sweeps and restarts, each message arrives or is counted as expired.
func TestRandomStepsLoseNothing(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			run(t, func(t *testing.T, f *fixture) { randomSteps(t, f, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func randomSteps(t *testing.T, f *fixture, random *rand.Rand) {
	received := map[int]int{}
	var receivers []*receiver
	for _, name := range []string{"a", "b"} {
		receivers = append(receivers, &receiver{client: f.persistentClient(name), held: map[uint16]bool{}, latest: map[string]int{}, received: received})
	}
	ranks := []message.Rank{{}, {}, {Priority: 1}, {Priority: -1}, {MaxLoad: 2, LimitKey: "limited"}}
	var published []kind
	var expired int64
	for range 400 {
		r := receivers[random.IntN(2)]
		switch step := random.IntN(100); {
		case step < 45:
			k := kind{topic: fmt.Sprint(random.IntN(4)), qos: message.QoS(1 + random.IntN(2)), padding: random.IntN(2) * 20_000}
			if random.IntN(3) > 0 {
				k = k.brief()
			}
			if label := fmt.Sprint(len(published)); step < 15 {
				k.topic = "group"
				f.giveGroup(r.client, k, label)
			} else {
				k.rank = ranks[random.IntN(len(ranks))]
				r.give(k, label)
			}
			published = append(published, k)
		case step < 53:
			time.Sleep(2 * time.Second)
			go f.deleteExpired() // in the broker too, it runs beside everything else
		case step < 55:
			f.settle()
			expired += f.shared.Drops.Total(message.DropExpired)
			f.restart()
		case !r.Online():
			if step < 70 {
				r.connect(1 + random.IntN(8))
			}
		case step < 65:
			r.Detach()
		case step < 70:
			r.takeOver()
		default:
			r.receive()
			r.answerOldest(random.IntN(len(r.unanswered) + 1))
		}
	}

	for _, r := range receivers {
		if !r.Online() {
			r.connect(8)
		}
	}
	for _, r := range receivers {
		for r.takeOver(); r.receive() || len(r.unanswered) > 0; {
			r.answerOldest(len(r.unanswered))
		}
		st.Equal(t, "queued at the end", r.Queued(), 0)
	}
	for n, k := range published {
		if received[n] == 0 && k.expiry == 0 {
			t.Errorf("message %d was lost: %+v", n, k)
		}
	}
	// A QoS 1 message that arrived, but was never acknowledged, may be counted as expired too.
	if expired += f.shared.Drops.Total(message.DropExpired); int64(len(published)-len(received)) > expired {
		t.Errorf("of %d messages, %d arrived and only %d expired", len(published), len(received), expired)
	}
	st.Equal(t, "waiting for the group", f.group.Counters.Counts().Waiting, 0)
	f.wantEmptyStore()
}
