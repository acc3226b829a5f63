package flows

import (
	"github.com/vtmq/vtmq/internal/traffic"
	"github.com/vtmq/vtmq/virtualtopic"
)

func recordingPlace(rule *virtualtopic.Rule) traffic.Place {
	return traffic.Place{Kind: traffic.Recording, Label: rule.ID() + " for " + rule.Retention.Keep}
}

func (f *flow) appendRecordings(hops traffic.Flow) traffic.Flow {
	for _, t := range f.sighting.Plan.Recorded {
		for _, by := range t.Recorders {
			hops = append(hops, ruleHop(topicPlace(t.Topic), recordingPlace(by.Rule), by.Rule, "", f.recordedRate(t.Topic, by.Rule)))
		}
	}
	return hops
}

// recordedRate is 0 for a rule that has come since the last message.
func (f *flow) recordedRate(actual string, rule *virtualtopic.Rule) float64 {
	for _, t := range f.metered.Recorded {
		for i, by := range t.Recorders {
			if t.Topic == actual && by.Rule.Lineage == rule.Lineage {
				return f.rateOf(&t.Meters[i])
			}
		}
	}
	return 0
}
