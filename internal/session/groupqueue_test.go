package session_test

import (
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// giveGroup gives the group's messages to a member. If that is nil or away, they join the backlog.
func (f *fixture) giveGroup(member *client, k kind, labels ...string) {
	for _, label := range labels {
		e, p := k.begin(label)
		origin := &storage.Origin{Topic: e.Name}
		f.group.Counters.Accepted.Add(1)
		if member == nil || !member.DeliverFromGroup(e, &session.GroupDelivery{Group: f.group, Origin: origin}, p) {
			f.group.Append(origin, p)
		}
	}
}

// takeBacklog hands the group's whole backlog, oldest first, to place.
func (f *fixture) takeBacklog(place func(*storage.Origin, *session.Publication)) {
	for f.group.Backlogged() {
		st.Must(f.t, f.group.Load())
		f.store.BeginAtomic()
		for origin, ok := f.group.Next(); ok; origin, ok = f.group.Next() {
			if entry, taken := f.group.Take(origin); taken {
				var p session.Publication
				p.BeginQueued([]string{origin.Topic}, &entry)
				place(entry.Origin, &p)
			}
		}
		f.store.EndAtomic()
	}
}

// takeOver gives the group's whole backlog to a connected member.
func (c *client) takeOver() *client {
	c.f.takeBacklog(func(origin *storage.Origin, p *session.Publication) {
		c.DeliverFromGroup(&message.Envelope{Name: origin.Topic, QoS: 2}, &session.GroupDelivery{Group: c.f.group, Origin: origin}, p)
	})
	return c
}

func (f *fixture) wantGroupCounts(want message.Counts) {
	f.t.Helper()
	want.Accepted = want.Delivered + want.Waiting + want.Dropped
	st.Equal(f.t, "the group's counts", f.group.Counters.Counts(), want)
}

func TestAGroupsBacklogSurvivesARestartAndGoesToTheFirstMember(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.giveGroup(nil, bulky, numbers(0, 60)...)
		f.restart()
		f.giveGroup(nil, qos1, "60")
		st.Equal(t, "backlog", f.group.Backlog(), 61)
		f.wantGroupCounts(message.Counts{Waiting: 61})
		f.cleanClient("first").connect(10).takeOver().wantAll(numbers(0, 61)...)
		f.wantGroupCounts(message.Counts{Delivered: 61})
		f.wantEmptyStore()
	})
}

func TestWhatAMemberLeavesGoesToAnotherInOrder(t *testing.T) {
	bothKinds(t, func(t *testing.T, f *fixture, first *client) {
		f.giveGroup(first.connect(3), bulky, numbers(0, 60)...)
		first.want("0", "1", "2")
		first.ack("0")
		first.leave()
		f.giveGroup(first, qos1, "60")
		st.Equal(t, "backlog", f.group.Backlog(), 60)
		st.Equal(t, "what no session counts", f.group.Orphaned(), 60-first.Queued())

		second := f.cleanClient("second").connect(2).takeOver()
		second.want("1", "2")
		second.ack("1")
		second.leave()
		f.restart()
		f.cleanClient("third").connect(10).takeOver().wantAll(numbers(2, 61)...)
		if first.Persistent() {
			first.connect(10).want()
		}
		f.wantEmptyStore()
	})
}

func TestAMemberThatTookOverOlderMessagesLeavesThemInOrder(t *testing.T) {
	bothKinds(t, func(_ *testing.T, f *fixture, second *client) {
		first := f.persistentClient("first").connect(1)
		second.connect(1)
		for i, label := range numbers(0, 100) {
			f.giveGroup([]*client{first, second}[i%2], bulky, label)
		}
		first.leave()
		second.takeOver().leave()
		f.cleanClient("third").connect(10).takeOver().wantAll(numbers(0, 100)...)
		f.wantEmptyStore()
	})
}

func TestAMemberReturnsToALongQueueThatOthersHaveEmptied(t *testing.T) {
	bothInterruptions(t, func(_ *testing.T, f *fixture, c *client, interrupt func()) {
		f.giveGroup(c.connect(1), qos2, "begun")
		c.want("begun")
		f.giveGroup(c, bulky, numbers(0, 100)...)
		interrupt()
		f.cleanClient("other").connect(10).takeOver().wantAll(numbers(0, 100)...)
		c.connect(1).wantAll("begun")
		f.wantEmptyStore()
	})
}

func TestAMemberThatIsBackFirstGoesOnAsAnySession(t *testing.T) {
	bothInterruptions(t, func(t *testing.T, f *fixture, c *client, interrupt func()) {
		f.giveGroup(c.connect(1), qos1, "a", "b")
		c.want("a")
		interrupt()
		st.Equal(t, "backlog while it is away", f.group.Backlog(), 2)
		c.connect(2).want("a again", "b")
		f.cleanClient("other").connect(10).takeOver().want()
	})
}

// [MQTT-4.8.2-4]
func TestABegunQoS2ExchangeStaysWithItsMember(t *testing.T) {
	bothInterruptions(t, func(_ *testing.T, f *fixture, c *client, interrupt func()) {
		f.giveGroup(c.connect(2), qos2, "released", "sent", "waiting")
		c.want("released", "sent")
		c.pubrec("released")
		interrupt()
		f.cleanClient("other").connect(10).takeOver().wantAll("waiting")
		c.connect(10).want("PUBREL released", "sent again")
	})
}

// [MQTT-4.8.2-5]
func TestABegunQoS2ExchangeEndsWithItsMembersSession(t *testing.T) {
	bothKinds(t, func(_ *testing.T, f *fixture, c *client) {
		f.giveGroup(c.connect(2), qos2, "released", "sent", "waiting")
		c.want("released", "sent")
		c.pubrec("released")
		c.Detach()
		c.End()
		f.cleanClient("other").connect(10).takeOver().wantAll("waiting")
		f.wantGroupCounts(message.Counts{Delivered: 2, Dropped: 1})
		f.wantDrops(drops{message.DropSessionEnded: 1})
		f.wantEmptyStore()
	})
}

// park moves one topic out of the backlog, and gives the rest to a member.
func (c *client) park(topic string) {
	c.f.takeBacklog(func(origin *storage.Origin, p *session.Publication) {
		if origin.Topic == topic {
			c.f.group.Park(origin, p)
		} else {
			c.DeliverFromGroup(&message.Envelope{Name: origin.Topic, QoS: 2}, &session.GroupDelivery{Group: c.f.group, Origin: origin}, p)
		}
	})
}

func TestParkedMessagesHoldUpNoOthersAndReturnToTheirPlace(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		unwanted := kind{topic: "unwanted", qos: 1}
		f.giveGroup(nil, unwanted, "a")
		f.giveGroup(nil, qos1, "b")
		c := f.cleanClient("c").connect(10)
		c.park("unwanted")
		c.wantAll("b")
		st.Equal(t, "backlog", f.group.Backlog(), 1)
		f.giveGroup(nil, unwanted, "c")
		f.group.Unpark()
		c.takeOver().wantAll("a", "c")
		f.wantEmptyStore()
	})
}

func TestDiscardLeavesMembersWhatTheyHaveBeenSent(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		connected, away := f.cleanClient("connected").connect(1), f.persistentClient("away").connect(1)
		f.giveGroup(connected, qos1, "a", "b")
		f.giveGroup(away, qos2, "begun", "waiting")
		away.want("begun")
		away.Detach()
		f.giveGroup(nil, bulky, numbers(0, 50)...)
		f.group.Discard(message.DropDiscarded)
		st.Equal(t, "backlog", f.group.Backlog(), 0)
		f.wantDrops(drops{message.DropDiscarded: 51})
		connected.wantAll("a", "b")
		away.connect(1).wantAll("begun")
		f.wantEmptyStore()
	})
}
