package integration

import (
	"slices"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func numbersOf(messages []h.Packet) []int {
	numbers := make([]int, len(messages))
	for i, m := range messages {
		numbers[i] = m.Number()
	}
	return numbers
}

func countTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// wantShared requires that the members have n numbered messages between them, in equal parts.
func wantShared(t *testing.T, n int, members ...*h.Client) {
	t.Helper()
	var all []int
	for _, member := range members {
		got := numbersOf(member.Drain())
		if len(got) != n/len(members) || !slices.IsSorted(got) {
			t.Errorf("a member got %v, want %d in order", got, n/len(members))
		}
		all = append(all, got...)
	}
	slices.Sort(all)
	h.EqualSlices(t, "the group's messages", all, countTo(n))
}

func TestShareGroupsTakeTurnsIndependently(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	var workers []*h.Client
	for _, v := range h.Versions {
		workers = append(workers, b.Connect(h.Login{Version: v, ID: v.String()}).Subscribe(1, "$share/workers/jobs/+"))
	}
	audit := b.Connect(h.Login{}).Subscribe(1, "$share/audit/jobs/+")
	plain := b.Connect(h.Login{}).Subscribe(1, "jobs/+")
	b.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "jobs/a", QoS: 1}, 0, 30))
	wantShared(t, 30, workers...)
	wantShared(t, 30, audit)
	wantShared(t, 30, plain)
}

func TestShareGroupPrefersOnlineMembersAndWaitsForTheFirstBack(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	first, second := park(b, h.V5, "first", 1, "$share/g/t"), park(b, h.V311, "second", 1, "$share/g/t")
	online := b.Connect(h.Login{}).Subscribe(1, "$share/g/t")
	pub, messages := b.Connect(h.Login{}), h.Numbered(h.Message{Topic: "t", QoS: 1}, 0, 10)
	pub.PublishAll(messages)
	wantShared(t, 10, online)

	online.Unsubscribe("$share/g/t")
	pub.PublishAll(messages)
	b.Connect(second).WantNumbers(0, 10)
	b.Connect(first).Want()
	online.Want()
}
