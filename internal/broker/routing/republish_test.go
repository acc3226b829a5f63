package routing_test

import (
	"slices"
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func copyRule(from, to, program string) virtualtopic.Spec {
	return virtualtopic.Spec{Kind: virtualtopic.Copy, Owner: virtualtopic.ByOperator, From: from, To: []string{to}, Programs: virtualtopic.Programs{Map: program}}
}

// begin plans for the message 0, and runs its programs.
func begin(t *testing.T, p *routing.Planner, name string) *routing.Plan {
	p.Begin(&message.Message{Payload: []byte("0")})
	pl, err := p.Plan([]byte(name))
	st.Must(t, err)
	p.Prepare(pl, nil)
	return pl
}

// republished lists each topic that the binds and copies reach, with the payload.
func republished(p *routing.Planner, pl *routing.Plan) (all []string) {
	for _, r := range p.Prepare(pl, nil).Messages {
		for _, to := range r.Plan.Topics {
			all = append(all, to.Actual()+" "+string(r.Shape.Payload))
		}
	}
	return all
}

func TestAMessageAndThoseMadeOfItFollowOneSetOfRules(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	first, p := r.Make(copyRule("a", "b", ". + 1")), r.Planner("device")
	pl := p.Renew(begin(t, p, "a"))
	r.Edit(virtualtopic.Edit{Remove: []*virtualtopic.Rule{first}, Make: []virtualtopic.Spec{copyRule("a", "c", ". + 2"), copyRule("b", "d", "")}})
	st.Equal(t, "by the old plan", republished(p, pl), []string{"b 1"})
	pl = p.Renew(pl)
	st.Equal(t, "by the new one", republished(p, pl), []string{"c 2"})
	r.Make(copyRule("c", "e", ""))
	st.Equal(t, "after a change that bears only on what is made", republished(p, p.Renew(pl)), []string{"c 2", "e 2"})
}

func TestAMappedMessageReachesATopicOnceBySeveralPaths(t *testing.T) {
	t.Parallel()
	r, forward := brokertest.NewRouter(t), brokertest.Forward("old", "new")
	forward.Map = ". + 1"
	r.Make(forward, copyRule("new", "b", ""), copyRule("new", "c", ""), copyRule("b", "d", ""), copyRule("c", "d", ""), copyRule("c", "b", ". + 10"))
	p := r.Planner("device")
	got := republished(p, begin(t, p, "old"))
	slices.Sort(got)
	st.Equal(t, "the messages", got, []string{"b 1", "b 11", "c 1", "d 1", "d 11"})
}

func TestAPublisherWaitsForARemovedProxyBehindAMappedCopy(t *testing.T) {
	t.Parallel()
	r := brokertest.NewRouter(t)
	proxy := r.Make(virtualtopic.Spec{Kind: virtualtopic.Proxy, Owner: virtualtopic.ByOperator, From: "far", To: []string{"site"}, Remote: "other"}, copyRule("a", "far", "."))
	r.Edit(virtualtopic.Edit{Drain: []*virtualtopic.Rule{proxy}})
	p := r.Planner("device")
	st.Equal(t, "barriers", len(p.TakeBarriers(p.Renew(begin(t, p, "a")))), 1)
	st.Equal(t, "barriers for the next message", len(p.Renew(begin(t, p, "a")).Barriers), 0)
}
