package session_test

import (
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// brief makes messages expire before the next sweep.
func (k kind) brief() kind {
	k.expiry = time.Second
	return k
}

// sweep lets brief messages expire, and has them deleted as the broker does.
func (f *fixture) sweep() {
	time.Sleep(time.Second + time.Millisecond)
	f.deleteExpired()
}

func (f *fixture) deleteExpired() {
	now := time.Now().UnixMilli()
	for _, c := range f.clients {
		for c.Expire(now) {
		}
	}
	for f.group.Expire(now) {
	}
}

func TestAnExpiredMessageIsNotSent(t *testing.T) {
	bothKinds(t, func(t *testing.T, f *fixture, c *client) {
		c.connect(1).give(qos1.brief(), "sent", "expired")
		c.give(qos1, "good")
		f.sweep()
		st.Equal(t, "queued for a client that is connected", c.Queued(), 3)
		c.wantAll("sent", "good")
		f.wantDrops(drops{message.DropExpired: 1})
	})
}

func TestExpiredMessagesAreDeletedUpToTheFirstGoodOne(t *testing.T) {
	bothInterruptions(t, func(t *testing.T, f *fixture, c *client, interrupt func()) {
		for n := 0; n < 100; n += 20 {
			c.give(bulky.brief(), numbers(n, n+20)...)
			f.settle() // each commit makes a chunk, and Expire reads one at a time
		}
		c.give(kind{qos: 1, expiry: 2 * time.Second}, "later")
		c.give(qos1.brief(), "behind")
		interrupt()
		st.Equal(t, "deleted too soon", c.Expire(time.Now().UnixMilli()), false)
		f.sweep()
		st.Equal(t, "queued", c.Queued(), 2)
		f.sweep()
		f.wantDrops(drops{message.DropExpired: 102})
		f.wantEmptyStore()

		c.give(qos1.brief(), "again")
		c.give(qos1, "good")
		f.sweep()
		f.restart()
		st.Equal(t, "queued after a restart", c.Queued(), 1)
		c.connect(1).want("good")
	})
}

func TestUnacknowledgedQoS1ExpiresAndABegunQoS2ExchangeDoesNot(t *testing.T) {
	bothInterruptions(t, func(t *testing.T, f *fixture, c *client, interrupt func()) {
		c.connect(5).give(qos1.brief(), "first")
		c.give(qos2.brief(), "released", "sent")
		c.give(qos1.brief(), "acknowledged", "last")
		c.want("first", "released", "sent", "acknowledged", "last")
		c.pubrec("released")
		c.ack("acknowledged")
		interrupt()
		c.give(qos2.brief(), "waiting")
		c.give(qos1, "good")
		f.sweep()
		st.Equal(t, "queued", c.Queued(), 3)
		c.connect(5).want("PUBREL released", "sent again", "good")
		c.pubrec("sent")
		c.ack("released", "sent", "good")
		f.wantDrops(drops{message.DropExpired: 3})
		f.wantEmptyStore()
	})
}

func TestAGoodUnacknowledgedMessageStays(t *testing.T) {
	bothInterruptions(t, func(_ *testing.T, f *fixture, c *client, interrupt func()) {
		c.connect(2).give(qos1.brief(), "expired")
		c.give(qos1, "good")
		c.give(qos1.brief(), "behind")
		c.want("expired", "good")
		interrupt()
		f.sweep()
		f.wantDrops(drops{message.DropExpired: 1})
		c.connect(2).want("good again")
		f.wantDrops(drops{message.DropExpired: 2})
	})
}

// Format 1 did not record which unacknowledged deliveries are QoS 2.
func TestABegunQoS2ExchangeFromFormat1DoesNotExpire(t *testing.T) {
	run(t, func(_ *testing.T, f *fixture) {
		c := f.persistentClient("c").connect(3)
		c.give(qos2.brief(), "released", "sent")
		c.give(qos1.brief(), "expired")
		c.want("released", "sent", "expired")
		c.pubrec("released")
		f.editSnapshot = func(s *storage.Snapshot) {
			for i := range s.Sessions[0].Progress.Inflight {
				s.Sessions[0].Progress.Inflight[i].ExactlyOnce = false
			}
		}
		f.restart()
		f.sweep()
		f.wantDrops(drops{message.DropExpired: 1})
		c.connect(3).want("PUBREL released", "sent again")
	})
}

func TestEachPriorityExpiresByItselfAndGivesBackItsLoad(t *testing.T) {
	bothInterruptions(t, func(t *testing.T, f *fixture, c *client, interrupt func()) {
		c.connect(2).give(limited("job", 1).brief(), "job1", "job2")
		c.give(qos1, "a", "b")
		c.give(alarm.brief(), "alarm1")
		c.want("job1", "a")
		interrupt()
		f.sweep()
		st.Equal(t, "queued", c.Queued(), 2)
		<-c.EnablePriorities()
		c.give(limited("job", 1), "job3")
		c.give(alarm, "alarm2")
		c.connect(1).wantAll("a", "alarm2", "b", "job3")
		f.wantDrops(drops{message.DropExpired: 3})
		f.wantEmptyStore()
	})
}

func TestAGroupsBacklogExpiresWhereverItLies(t *testing.T) {
	bothKinds(t, func(t *testing.T, f *fixture, c *client) {
		f.giveGroup(nil, kind{topic: "unwanted", qos: 1}.brief(), "parked")
		c.connect(2).park("unwanted")
		f.giveGroup(c, bulky.brief(), numbers(0, 50)...)
		c.want("0", "1")
		c.leave()
		f.giveGroup(nil, qos2.brief(), "waiting")
		f.sweep()
		st.Equal(t, "backlog", f.group.Backlog(), 0)
		f.wantGroupCounts(message.Counts{Dropped: 52})
		f.wantDrops(drops{message.DropExpired: 52})
		f.wantEmptyStore()

		byTopic := map[string]int64{}
		for _, dropped := range f.shared.Drops.Recent() {
			byTopic[dropped.Topic] += dropped.Count
		}
		st.Equal(t, "drops by topic", byTopic, map[string]int64{"t": 51, "unwanted": 1})

		f.giveGroup(nil, qos1, "good")
		f.group.Unpark()
		f.cleanClient("other").connect(1).takeOver().wantAll("good")
	})
}

func TestExpiryLeavesAMemberItsQoS2ExchangeAndTheGroupTheRest(t *testing.T) {
	bothInterruptions(t, func(_ *testing.T, f *fixture, c *client, interrupt func()) {
		f.giveGroup(c.connect(2), qos2.brief(), "begun")
		f.giveGroup(c, qos1.brief(), "sent", "waiting")
		f.giveGroup(c, qos1, "good")
		c.want("begun", "sent")
		interrupt()
		f.sweep()
		f.cleanClient("other").connect(1).takeOver().wantAll("good")
		c.connect(1).wantAll("begun")
		f.wantGroupCounts(message.Counts{Delivered: 2, Dropped: 2})
		f.wantEmptyStore()
	})
}

func TestExpiredMessagesAreDeletedBehindOneThatLasts(t *testing.T) {
	bothInterruptions(t, func(t *testing.T, f *fixture, c *client, interrupt func()) {
		hour := kind{qos: 1, expiry: time.Hour}
		c.give(qos1, "lasting")
		c.give(bulky.brief(), numbers(0, 50)...)
		c.give(hour, "hour")
		c.give(bulky.brief(), numbers(50, 100)...)
		c.give(qos2, "last")
		interrupt()
		f.sweep()
		st.Equal(t, "queued", c.Queued(), 3)
		f.wantDrops(drops{message.DropExpired: 100})
		f.settle()
		st.Equal(t, "whether no more than a chunk of them is left", f.store.Size() < 50_000, true)
		c.connect(5).wantAll("lasting", "hour", "last")
		c.Detach()
		f.wantEmptyStore()
	})
}

func TestAGroupsExpiredMessagesAreDeletedBehindOneThatLasts(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		away := f.persistentClient("away")
		f.giveGroup(away, qos1, "first")
		f.giveGroup(away, qos1.brief(), numbers(0, 10)...)
		f.giveGroup(away, qos1, "last")
		f.sweep()
		st.Equal(t, "the backlog", f.group.Backlog(), 2)
		away.connect(5).takeOver()
		away.wantAll("first", "last")
	})
}
