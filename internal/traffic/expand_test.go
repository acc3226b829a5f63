package traffic

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestEveryPlaceIsReachedByLookingInside(t *testing.T) {
	var flows []Flow
	for i := range 60 {
		from := Place{Publisher, fmt.Sprintf("%c%c-%d", 'a'+i%13, 'a'+i%2, i)}
		to := Place{Topic, fmt.Sprintf("%c/%d/t", 'a'+i%7, i)}
		flows = append(flows, Flow{{From: from, To: to, Rate: 1}, {From: to, To: Place{Webhook, fmt.Sprint("http://h", i)}, Rate: 1}})
	}
	for _, kind := range []Kind{Publisher, Topic, Webhook} {
		var reach func(size int, inside ...string) int
		reach = func(size int, inside ...string) (places int) {
			for _, node := range Draw(flows, Query{Limit: 4}, inside...).Nodes {
				switch {
				case node.Kind != kind:
				case node.Count == 1:
					places++
				case node.Count >= size:
					t.Fatalf("looking inside %q shows the same %d again", inside, size)
				default:
					places += reach(node.Count, append(slices.Clip(inside), node.ID)...)
				}
			}
			return places
		}
		if got := reach(len(flows) + 1); got != len(flows) {
			t.Errorf("%d of the kind %s are reached, want %d", got, kind, len(flows))
		}
	}
}

func TestAskingForAGroupShowsWhatIsInside(t *testing.T) {
	var flows []Flow
	for i := range 30 {
		from, to := Place{Publisher, fmt.Sprintf("dev-%02d", i)}, Place{Topic, fmt.Sprintf("site/b%d/room%d/temp", i/10, i%10)}
		flows = append(flows, Flow{{From: from, To: to, Kind: "publish", Rate: 1}})
	}
	for _, c := range []struct {
		query Query
		kind  Kind
		want  string
	}{
		{Query{}, Publisher, "dev-*=30"},
		{Query{Client: "dev-*"}, Publisher, "dev-0*=10 dev-1*=10 dev-2*=10"},
		{Query{Client: "dev-1*"}, Publisher, "dev-*=7 dev-10=1 dev-11=1 dev-12=1"},
		{Query{Topic: "site/b1/+/temp"}, Topic, "site/b1/+/temp=7 site/b1/room0/temp=1 site/b1/room1/temp=1 site/b1/room2/temp=1"},
		{Query{Topic: "site/+/+/temp"}, Topic, "site/b0/+/temp=10 site/b1/+/temp=10 site/b2/+/temp=10"},
	} {
		c.query.Limit = 4
		var nodes []string
		for _, node := range Draw(flows, c.query).Nodes {
			if node.Kind == c.kind {
				nodes = append(nodes, fmt.Sprint(node.Label, "=", node.Count))
			}
		}
		if got := strings.Join(nodes, " "); got != c.want {
			t.Errorf("%+v: got %s, want %s", c.query, got, c.want)
		}
	}
}
