package traffic

import (
	"fmt"
	"strings"
	"testing"
)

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
