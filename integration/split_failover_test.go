package integration

import (
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestPoolGivesADeadMembersMessagesToAnother(t *testing.T) {
	eachGroupKind(t, func(t *testing.T, b *h.Broker, filter string) {
		pub, survivor := b.Connect(h.Login{}), b.Connect(h.Login{ID: "a", Version: h.V311}).Subscribe(1, filter)
		// Long enough that part of the canary's share is in memory only, and part on disk.
		messages := h.Numbered(h.Message{Topic: "orders/new", QoS: 1, Payload: strings.Repeat(".", 2000)}, 0, 600)
		for _, login := range []h.Login{narrowWindow("b", 5), resumable(narrowWindow("c", 5))} {
			canary := b.Connect(login).Subscribe(1, filter)
			pub.PublishAll(messages)
			done := canary.ReceiveN(2)
			own := survivor.ReceiveN(300)
			canary.Ping()
			canary.Drop()

			inherited := survivor.ReceiveN(298)
			h.Equal(t, "the inherited messages are in order", slices.IsSorted(numbersOf(inherited)), true)
			h.EqualSlices(t, "all messages", slices.Sorted(slices.Values(numbersOf(slices.Concat(done, own, inherited)))), countTo(600))
			pub.PublishAll(orderRange(1, 0, 4))
			survivor.WantNumbers(0, 4)
			survivor.Want()
		}
		b.Connect(resumable(h.Login{ID: "c"})).Want()
	})
}

func TestPoolBacklogGoesToTheFirstMemberBack(t *testing.T) {
	eachGroupKind(t, func(t *testing.T, b *h.Broker, filter string) {
		first, second := park(b, h.V5, "a", 2, filter), park(b, h.V311, "b", 2, filter)
		b.Connect(h.Login{}).PublishAll(orderRange(2, 0, 300))
		b.Restart()
		b.Connect(h.Login{}).PublishAll(orderRange(1, 300, 2000))
		b.Crash()
		back := b.Connect(second)
		back.WantNumbers(0, 2000)
		back.Want()
		b.Connect(first).Want()
	})
}

func TestPoolReturnsALoneMemberItsOwnWithDup(t *testing.T) {
	eachGroupKind(t, func(t *testing.T, b *h.Broker, filter string) {
		login := resumable(narrowWindow("a", 3))
		member := b.Connect(login).Subscribe(1, filter)
		b.Connect(h.Login{}).PublishAll(orderRange(1, 0, 5))
		sent := holdBack(member, 3)
		member.Disconnect()
		for i, p := range b.Connect(login).ReceiveN(5) {
			if p.Number() != i || p.Dup != (i < 3) || p.Dup && p.ID != sent[i].ID {
				t.Errorf("message %d came as %v", i, p)
			}
		}
	})
}

func TestPoolLeavesABegunQoS2ExchangeWithItsMember(t *testing.T) {
	eachGroupKind(t, func(t *testing.T, b *h.Broker, filter string) {
		login := resumable(narrowWindow("a", 2))
		member := b.Connect(login).Subscribe(2, filter)
		b.Connect(h.Login{}).PublishAll(orderRange(2, 0, 6))
		begun := holdBack(member, 2)
		member.Send(h.Ack(h.PUBREC, begun[0].ID))
		member.Expect(h.PUBREL)
		b.Crash()

		other := b.Connect(h.Login{ID: "b"}).Subscribe(2, filter)
		other.WantNumbers(2, 6)
		other.Want()
		member = b.Connect(login)
		h.Equal(t, "the PUBREL's ID", member.Expect(h.PUBREL).ID, begun[0].ID)
		if p := member.Receive(); p.Number() != 1 || !p.Dup || p.ID != begun[1].ID {
			t.Errorf("got %v, want %v again", p, begun[1])
		}
	})
}

func TestPoolLetsAMemberThatReturnsLaterShareTheBacklog(t *testing.T) {
	eachGroupKind(t, func(t *testing.T, b *h.Broker, filter string) {
		late := park(b, h.V5, "a", 1, filter)
		b.Connect(h.Login{}).PublishAll(h.Numbered(h.Message{Topic: "orders/new", QoS: 1, Payload: strings.Repeat(".", 500)}, 0, 6000))
		holdBack(b.Connect(narrowWindow("b", 1)).Subscribe(1, filter), 1)
		b.Connect(late).ReceiveN(100)
	})
}

func TestShareGroupKeepsNoQoS0AndEndsWithItsLastSubscription(t *testing.T) {
	t.Parallel()
	const filter = "$share/g/" + orders
	b := h.Start(t, h.Options{})
	pub, login := b.Connect(h.Login{}), park(b, h.V5, "a", 1, filter)
	pub.PublishAll(slices.Concat(orderRange(0, 0, 1), orderRange(1, 1, 2)))
	member := b.Connect(login)
	member.WantNumbers(1, 2)
	member.Disconnect()

	pub.PublishAll(orderRange(1, 0, 7))
	pub.MustControl("kick", `{"client":"a"}`)
	next := b.Connect(h.Login{}).Subscribe(1, filter)
	pub.WaitStat("drops/session_ended", func(n int) bool { return n == 7 })
	next.Want()
}

func TestShareMemberKeepsWhatItWasGivenAfterItsGroupHasEnded(t *testing.T) {
	t.Parallel()
	const filter = "$share/g/" + orders
	b := h.Start(t, h.Options{})
	login := resumable(narrowWindow("a", 1))
	member, other := b.Connect(login).Subscribe(1, filter), park(b, h.V5, "witness", 1, "$share/other/t")
	pub := b.Connect(h.Login{})
	pub.PublishAll(orderRange(1, 0, 5))
	member.Unsubscribe(filter)
	// Groups are ended and backlogs dealt in the same rounds, so this shows that one has passed.
	awaitRound := func() {
		b.Connect(h.Login{}).Pub("t", "x")
		observer := b.Connect(other)
		observer.ReceiveUntil("x")
		observer.Disconnect()
	}
	awaitRound()
	b.Restart()
	awaitRound()
	b.Connect(login).WantNumbers(0, 5)
}

func TestShareGroupMovesToAForwardedFilterOneWorkerAtATime(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op, old := b.Connect(h.Login{}), b.Connect(h.Login{}).Subscribe(1, "$share/g/a/#")
	makeForward(op, "a/#", "b/#")
	dies := b.Connect(h.Login{}).Subscribe(1, "$share/g/b/#")
	op.PublishAll(h.Numbered(h.Message{Topic: "a/1", QoS: 1}, 0, 4))
	h.Equal(t, "the old worker's share", len(old.Drain()), 2)
	old.Disconnect()

	heir, lost := b.Connect(h.Login{}).Subscribe(1, "$share/g/b/#"), holdBack(dies, 2)
	dies.Drop()
	wantNext(t, heir, h.Lines(lost)...)
}
