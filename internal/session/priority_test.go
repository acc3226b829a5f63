package session_test

import (
	"slices"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
)

var alarm = kind{topic: "alarm", qos: 1, rank: message.Rank{Priority: 5}}

func limited(topic string, maxLoad int) kind {
	return kind{topic: topic, qos: 1, rank: message.Rank{MaxLoad: maxLoad, LimitKey: "jobs"}}
}

func TestHigherPrioritiesGoFirstAndEqualOnesByAge(t *testing.T) {
	bothKinds(t, func(_ *testing.T, _ *fixture, c *client) {
		c.EnablePriorities()
		c.connect(1).give(qos1, "sent")
		c.give(kind{topic: "log", qos: 1, rank: message.Rank{Priority: -1}}, "low")
		c.give(qos1, "usual1")
		c.give(limited("job", 9), "usual2") // it has a subqueue of its own, at the usual priority
		c.give(qos1, "usual3")
		c.give(alarm, "high1", "high2")
		c.wantAll("sent", "high1", "high2", "usual1", "usual2", "usual3", "low")
	})
}

func TestAnAlarmOvertakesABacklogFromBeforePrioritiesWereEnabled(t *testing.T) {
	bothKinds(t, func(_ *testing.T, _ *fixture, c *client) {
		c.connect(1).give(bulky, numbers(0, 100)...)
		<-c.EnablePriorities()
		c.give(alarm, "alarm")
		c.wantAll(slices.Concat([]string{"0", "alarm"}, numbers(1, 100))...)
	})
}

func TestWhatIsSentAgainComesBeforeAnAlarmAndTheRestAfterIt(t *testing.T) {
	bothInterruptions(t, func(_ *testing.T, f *fixture, c *client, interrupt func()) {
		c.EnablePriorities()
		c.connect(1).give(bulky, numbers(0, 50)...)
		c.give(alarm, "before")
		c.want("0")
		interrupt()
		<-c.EnablePriorities()
		c.give(alarm, "after")
		c.connect(1).wantAll(slices.Concat([]string{"0", "before", "after"}, numbers(1, 50))...)
		f.wantEmptyStore()
	})
}

func TestAPriorityNeverReordersATopic(t *testing.T) {
	bothKinds(t, func(_ *testing.T, _ *fixture, c *client) {
		c.connect(1).give(bulky, numbers(0, 50)...)
		c.give(kind{topic: "deep", qos: 1}, "50") // it is on disk only
		<-c.EnablePriorities()
		c.give(kind{topic: "deep", qos: 1, rank: alarm.rank}, "51")
		e, p := kind{topic: "renamed", rank: alarm.rank}.begin("52")
		e.Ranking.Aliases = []string{"t"}
		c.Deliver(e, p)
		c.wantAll(numbers(0, 53)...)
	})
}

func TestATopicStaysBehindWhatIsSentAgain(t *testing.T) {
	bothInterruptions(t, func(_ *testing.T, _ *fixture, c *client, interrupt func()) {
		c.connect(2).give(qos1, "0", "1")
		c.want("0", "1")
		<-c.EnablePriorities()
		c.give(kind{qos: 1, rank: alarm.rank}, "2", "3")
		interrupt()
		c.connect(2).wantAll(numbers(0, 4)...)
	})
}

func TestAnAlarmOvertakesQoS0ThatWaits(t *testing.T) {
	bothKinds(t, func(_ *testing.T, _ *fixture, c *client) {
		c.EnablePriorities()
		c.connect(1).give(qos1, "0", "1")
		c.give(qos0, numbers(2, 3000)...)
		c.give(kind{topic: "alarm", rank: alarm.rank}, "alarm")
		c.wantAll(slices.Concat([]string{"0", "alarm"}, numbers(1, 3000))...)
	})
}

func TestMaxLoadHoldsBackOneSubscriptionOnly(t *testing.T) {
	bothKinds(t, func(_ *testing.T, f *fixture, c *client) {
		c.connect(10).give(limited("job/1", 2), "job1")
		c.give(limited("job/2", 2), "job2", "job3")
		c.give(qos1, "other")
		c.give(kind{topic: "job/3", rank: limited("", 2).rank}, "unreliable")
		c.want("job1", "job2", "other")
		c.ack("other")
		c.want()
		c.ack("job1")
		c.want("job3")
		f.wantDrops(drops{message.DropMaxLoad: 1})
	})
}

func TestMaxLoadCountsAllPrioritiesOfASubscriptionAndOutlastsTheConnection(t *testing.T) {
	bothInterruptions(t, func(_ *testing.T, _ *fixture, c *client, interrupt func()) {
		urgent := limited("job/urgent", 1)
		urgent.rank.Priority = 1
		c.connect(10).give(limited("job", 1), "a", "b")
		c.give(urgent, "urgent")
		c.want("a")
		interrupt()
		c.connect(10).want("a again")
		c.ack("a")
		c.want("urgent")
		c.ack("urgent")
		c.want("b")
	})
}

func TestATopicStaysBehindWhatMaxLoadHoldsBack(t *testing.T) {
	bothKinds(t, func(_ *testing.T, _ *fixture, c *client) {
		c.connect(10).give(limited("job", 1), "a", "b")
		c.give(kind{topic: "job", qos: 1}, "c")
		c.want("a")
		c.ack("a")
		c.wantAll("b", "c")
	})
}
