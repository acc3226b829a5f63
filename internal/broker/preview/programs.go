package preview

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/retained"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file picks the messages on which a dry run tries the programs of new rules, and sums up what came of them.

const (
	// Each rule is tried on maxValues retained values, and on maxTried messages in all.
	maxValues = 500
	maxTried  = 1000
	// maxTrialTime ends all trials, once the message at hand is done.
	maxTrialTime = 2 * time.Second
	// maxFine is how many of a rule's samples with no problem are listed, of each outcome.
	maxFine = 5
	// maxResults is how many results of one sample are listed.
	maxResults = 20
)

// A Trial is what the programs of one rule have made of the messages that it would meet.
type Trial struct {
	// Rule is the ID that it would have, and Text words it.
	Rule string `json:"rule"`
	Text string `json:"text"`
	// Tried counts the messages. Of those, the rule would set Failed aside, and make nothing of Filtered.
	// Changed would not come back as they were from the program for the other way.
	Tried    int `json:"tried"`
	Failed   int `json:"failed"`
	Filtered int `json:"filtered"`
	Changed  int `json:"changed"`
	// Hidden is how many others were left out, because the caller may not read their topics.
	Hidden int `json:"hidden,omitempty"`
	// Samples has those with a problem first.
	Samples []Sample `json:"samples"`

	listed map[Outcome]int // of those with no problem
}

// A Sample is one message that a rule was tried on.
type Sample struct {
	// Topic is the name under which it comes to the rule.
	Topic string `json:"topic"`
	// Retained is set for a retained value, Recorded for a recorded message, and neither for a recent one.
	Recorded bool                `json:"recorded,omitempty"`
	Retained bool                `json:"retained,omitempty"`
	Time     time.Time           `json:"time"`
	Before   message.PayloadView `json:"before"`
	// Decoded is what decode has made of it.
	Decoded *message.PayloadView `json:"decoded,omitempty"`
	Outcome Outcome              `json:"outcome"`
	// Cause says why there is no result.
	Cause string `json:"cause,omitempty"`
	// After has the first of AfterCount results.
	After      []Result `json:"after,omitempty"`
	AfterCount int      `json:"after_count,omitempty"`
	// Back is set if the program for the other way does not give the same bytes back.
	Back *RoundTrip `json:"back,omitempty"`
}

// An Outcome is Mapped, Passed, or the reason that drops would give.
type Outcome string

// Mapped means that there are results. Passed takes its place for a rule that has only a condition.
const (
	Mapped Outcome = "mapped"
	Passed Outcome = "passed"
)

// A Result is a message that a rule has made. That of a push has no topic.
type Result struct {
	Topic string `json:"topic,omitempty"`
	message.PayloadView
}

// A RoundTrip is what comes back of a sample's results, if anything does.
type RoundTrip struct {
	// Equal is set if it is the same JSON value, so that only the spelling differs.
	Equal bool   `json:"equal"`
	Text  string `json:"text"`
	*message.PayloadView
}

func (s *Sample) hasFailed() bool { return s.Outcome == Outcome(message.DropMapFailed.String()) }

func (s *Sample) isChanged() bool { return s.Back != nil && !s.Back.Equal }

// severity is 0 for a sample with no problem.
func (s *Sample) severity() int {
	switch {
	case s.hasFailed():
		return 2
	case s.isChanged(), s.Outcome == Outcome(message.DropNotAuthorized.String()), s.Outcome == Outcome(message.DropRefused.String()):
		return 1
	}
	return 0
}

// trials are those of one change.
type trials struct {
	*examiner
	reader   routing.Requester
	byRule   map[*virtualtopic.Rule]*Trial
	seen     map[sampleKey]bool
	deadline time.Time
	// The samples that are listed, over all rules.
	problems, fine int
}

// TryPrograms tries the new rules that map or have a condition, first on their own topics. It shows only the payloads that
// caller may read. It reads the rules only from the change's copy, so other changes need not wait for it.
func (p *Preview) TryPrograms(change RuleChange, caller virtualtopic.Client) {
	e := &examiner{Preview: p, change: change, router: change.Router}
	rules := slices.DeleteFunc(slices.Clone(e.change.Added), func(r *virtualtopic.Rule) bool { return !r.Maps() && r.When == "" || !e.change.IsNew(r) })
	if len(rules) == 0 {
		return
	} else if len(rules) > MaxListed {
		e.Warn("only the programs of the first %d of %d rules were tried", MaxListed, len(rules))
		rules = rules[:MaxListed]
	}
	t := trials{examiner: e, reader: e.router.Reader(caller), byRule: map[*virtualtopic.Rule]*Trial{}, seen: map[sampleKey]bool{}}
	var phrases []virtualtopic.Phrase
	var ownTopics topic.Tree[bool]
	for _, rule := range rules {
		t.byRule[rule] = &Trial{Rule: rule.ID(), Text: rule.Spec.String(), Samples: []Sample{}, listed: map[Outcome]int{}}
		phrases = append(phrases, rule.Phrase())
		for _, filter := range e.change.After.AllNames(rule.Filter()) {
			ownTopics.Put(filter, true)
		}
	}
	defer e.router.HoldPhrases(phrases)()
	t.deadline = time.Now().Add(maxTrialTime)
	var own, others []*routing.Recent // a bind or copy may bring the others to a rule
	for _, m := range e.router.RecentMessages() {
		isOwn := false
		if ownTopics.Overlapping(m.Name, func(bool) { isOwn = true }); isOwn {
			own = append(own, m)
		} else {
			others = append(others, m)
		}
	}
	for _, rule := range rules {
		t.tryRecorded(rule, caller, t.deadline.Add(-maxTrialTime*2/3))
		e.someValues(e.change.After.AllNames(rule.Filter()), t.deadline.Add(-maxTrialTime/2), func(*retained.Value) bool { return true }, func(value *retained.Value) {
			name, body := retained.AsPublished(e.change.After, value)
			t.try(&routing.Recent{Message: body.Message, Publisher: value.Publisher, Name: name, Topic: value.Name, Time: time.Unix(0, value.Stamp)}, fromRetained)
		})
	}
	for _, m := range append(own, others...) {
		t.try(m, fromRecent)
	}
	for _, rule := range rules {
		e.sumUp(rule, t.byRule[rule])
	}
}

var errEnough = errors.New("enough values have been read")

// someValues gives use up to maxValues of the values under filters that keep accepts, and warns if there are more.
func (e *examiner) someValues(filters []string, deadline time.Time, keep func(*retained.Value) bool, use func(*retained.Value)) {
	var system []*retained.Value // Each hands over only the stored ones
	left := maxValues
	useAll := func(values []*retained.Value) error {
		for _, value := range values {
			if left--; left < 0 || time.Now().After(deadline) {
				return errEnough
			}
			use(value)
		}
		return nil
	}
	err := e.change.Values.Each(filters, func(value *retained.Value, _ []string) bool {
		kept := keep(value)
		if kept && topic.Root(value.Name) == virtualtopic.System {
			system = append(system, value)
		}
		return kept
	}, useAll)
	if err = cmp.Or(err, useAll(system)); errors.Is(err, errEnough) {
		e.Warn("programs were tried on only some of the retained values")
	} else {
		e.warnIfUnread(err)
	}
}

// add counts a sample, and lists it if there is room.
func (t *trials) add(trial *Trial, s Sample) {
	trial.Tried++
	switch {
	case s.hasFailed():
		trial.Failed++
	case s.isChanged():
		trial.Changed++
	case s.Outcome != Mapped && s.Outcome != Passed:
		trial.Filtered++
	}
	switch isFine := s.severity() == 0; {
	case !isFine && t.problems < MaxListed:
		t.problems++
	case isFine && t.fine < MaxListed && trial.listed[s.Outcome] < maxFine:
		t.fine++
		trial.listed[s.Outcome]++
	default:
		return
	}
	trial.Samples = append(trial.Samples, s)
}

func (e *examiner) sumUp(rule *virtualtopic.Rule, trial *Trial) {
	slices.SortStableFunc(trial.Samples, func(a, b Sample) int {
		return cmp.Or(b.severity()-a.severity(), min(b.AfterCount, 1)-min(a.AfterCount, 1), cmp.Compare(b.Outcome, a.Outcome), cmp.Compare(a.Topic, b.Topic))
	})
	if rule.Maps() || trial.Tried+trial.Hidden > 0 {
		e.Trials = append(e.Trials, *trial)
	}
	if note := rule.OneWayNote(); note != "" {
		e.Warn("%s", note)
	}
	if trial.Failed > 0 {
		e.Warn("%s fails on %d of the %d messages that were tried; such messages would be set aside", rule.Spec, trial.Failed, trial.Tried)
	}
	if trial.Changed > 0 {
		e.Warn("%s does not give the original back for %d of the %d messages that were tried", rule.Spec, trial.Changed, trial.Tried)
	}
}
