package admin

import (
	"slices"
	"sync"

	"github.com/vtmq/vtmq/internal/broker/preview"
	"github.com/vtmq/vtmq/virtualtopic"
)

// maxProbed is how many pushes one dry run connects to, all at once.
const maxProbed = 20

// probePushes adds to a dry run what is wrong at the destinations of its new pushes. It holds no lock, since that can take seconds.
func (a *Admin) probePushes(change virtualtopic.Change, p *preview.Preview) {
	pushes := slices.DeleteFunc(slices.Clone(change.Added), func(r *virtualtopic.Rule) bool { return r.Kind != virtualtopic.Push || !change.IsNew(r) })
	if len(pushes) > maxProbed {
		p.Warn("only the destinations of the first %d of %d pushes were tried", maxProbed, len(pushes))
		pushes = pushes[:maxProbed]
	}
	var probes sync.WaitGroup
	problems := make([][]string, len(pushes))
	for i, rule := range pushes {
		probes.Go(func() { problems[i] = a.egress.Probe(rule, resultsOf(rule, p)) })
	}
	probes.Wait()
	for i, rule := range pushes {
		for _, problem := range problems[i] {
			p.Warn("%s: %s", rule.Spec, problem)
		}
	}
}

// resultsOf returns some payloads that a rule's map has made in a dry run. It leaves out those that the preview has cut off.
func resultsOf(rule *virtualtopic.Rule, p *preview.Preview) (payloads [][]byte) {
	const most = 20
	for _, trial := range p.Trials {
		for _, sample := range trial.Samples {
			for _, result := range sample.After {
				if trial.Rule == rule.ID() && len(payloads) < most && result.Size > 0 && len(result.Payload) == result.Size {
					payloads = append(payloads, []byte(result.Payload))
				}
			}
		}
	}
	return payloads
}
