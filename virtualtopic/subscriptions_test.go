package virtualtopic_test

import (
	"slices"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	vt "github.com/vtmq/vtmq/virtualtopic"
)

func TestAClientHoldsOneSubscriptionForEachFilter(t *testing.T) {
	subs := subEntry(t, reader, "a", "$share/g/a")
	raised := message.Subscription{Filter: "a", QoS: 1}
	subs.Add(reader, raised)
	if subs.Len() != 2 || subs.Count(reader.ID) != 2 {
		t.Errorf("Len = %d and Count = %d, want 2", subs.Len(), subs.Count(reader.ID))
	}

	shared := subscription(t, "$share/g/a")
	subs.Remove(reader.ID, shared)
	subs.Remove(reader.ID, shared)
	subs.Remove("stranger", raised)
	if got := subs.Of(reader.ID); subs.Len() != 1 || !slices.Equal(got, []message.Subscription{raised}) {
		t.Errorf("%d are left: %+v", subs.Len(), got)
	}
	held, _ := subs.Find(reader.ID, raised)
	if _, holdsShared := subs.Find(reader.ID, shared); held != raised || holdsShared {
		t.Error("Has disagrees with Of")
	}
}

func TestTakers(t *testing.T) {
	subs := subEntry(t, reader, "$me", "x/+")
	subs.Add(device, subscription(t, "$me/a"))
	tests := []struct {
		rule vt.Spec
		want []string
	}{
		{subscribe("*", "a", ""), []string{"app $me", "dev $me/a"}},
		{subscribe("dev", "a", ""), []string{"dev $me/a"}},
		{forUser("bob", subscribe("", "a", "")), []string{"app $me"}},
		{subscribe("*", "a", "x/{client}"), []string{"app x/+"}},
		{subscribe("d*", "a", "x/y"), nil},
	}
	for _, tt := range tests {
		var got []string
		for c, held := range subs.SubscribersOf(tableOf(t, tt.rule).Rule("r1")) {
			for _, sub := range held {
				got = append(got, c.ID+" "+sub.Filter)
			}
		}
		slices.Sort(got)
		wantList(t, tt.rule.String(), got, tt.want...)
	}
}
