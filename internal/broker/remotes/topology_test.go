package remotes

import (
	"reflect"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func TestAMessageIsNeverSentBackToTheBrokerThatItCameFrom(t *testing.T) {
	proxy, err := virtualtopic.Compile(virtualtopic.Spec{Kind: virtualtopic.Proxy, Owner: virtualtopic.ByOperator, From: "t/#", Remote: "next"}, 1)
	st.Must(t, err)
	rules := virtualtopic.NewTable([]*virtualtopic.Rule{proxy}, 1)
	for _, c := range []struct {
		name, self, announced, link string
		loopsBack, hasHad           bool
	}{
		{"a pair", "A", "B", "B", true, true},
		{"a chain", "A", "B", "C", false, false},
		{"the root of a ring", "A", "B\nC A\tt/#", "C", true, false},
		{"the broker after the root", "B", "C\nA B\tt/#", "A", false, true},
		{"a ring for other topics", "A", "B\nC A\tother/#", "C", false, false},
	} {
		topology := NewTopology(c.self)
		topology.SetRemote("next", ParseAnnouncement(c.announced))
		topology.Subscribed("link", message.Subscription{Filter: virtualtopic.Brokers + c.link})
		got := [2]bool{topology.LoopsBack(proxy, "t/1", "link"), topology.HasHad(rules, "next", "t/1", "link")}
		st.Equal(t, c.name, got, [2]bool{c.loopsBack, c.hasHad})
	}
}

func FuzzParseAnnouncement(f *testing.F) {
	f.Add("A\nB\tt/#\nB C\tt/a b/+")
	f.Add("A B C")
	f.Add("\nB\ta#\n\t\n")
	f.Fuzz(func(t *testing.T, text string) {
		first := ParseAnnouncement(text)
		if again := ParseAnnouncement(first.String()); !reflect.DeepEqual(first, again) {
			t.Errorf("%q reads as %#v, and once written as %#v", text, first, again)
		}
	})
}
