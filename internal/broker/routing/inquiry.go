package routing

import (
	"strings"

	"github.com/vtmq/vtmq/virtualtopic"
)

// The rule table needs facts that the catalogue and the record of old names keep, and the catalogue can
// take milliseconds to find one. So under mu the table is told only what is known already. For any other question
// it is given the usual answer, which is the zero one. The questions are asked once mu is released, and
// if an answer turns out to be another, the work is done again.

// An inquiry has the questions of one plan, or of one Read. It implements virtualtopic.Facts.
type inquiry struct {
	router  *Router
	answers map[question]answer
	open    []openQuestion
}

type question struct {
	kind            questionKind
	rule            *virtualtopic.Rule
	subject, object string
}

type questionKind uint8

const (
	phrasesOfTopic questionKind = iota
	topicsOfPhrase
	fitOfTopic
	isClosed
	isUnlikeLearned
	publishesOldName
	heldFilter
)

// An answer has the one field set that suits its question.
type answer struct {
	list []string
	fit  float64
	yes  bool
}

type openQuestion struct {
	question
	ask func() answer
}

// inquire repeats work, which takes and releases mu, until every answer that it has used was true.
// Each question is asked once, so that answers which keep changing cannot keep it from ending.
func (r *Router) inquire(work func(*inquiry)) {
	in := &inquiry{router: r}
	for again := true; again; {
		renames := r.renames.Load()
		work(in)
		again = false
		for _, q := range in.open {
			got := q.ask()
			in.answers[q.question], again = got, again || len(got.list) > 0 || got.fit != 0 || got.yes
		}
		// After a change of forwards, the catalogue no longer knows a topic by the names that it was asked about.
		if len(in.open) > 0 && r.renames.Load() != renames {
			in.answers, again = nil, true
		}
		in.open = nil
	}
	in.answers = nil // a plan's topics still lead here
}

func (in *inquiry) recall(q question, ask func() answer) answer {
	known, ok := in.answers[q]
	if !ok {
		if in.answers == nil {
			in.answers = map[question]answer{}
		}
		in.answers[q], in.open = answer{}, append(in.open, openQuestion{q, ask})
	}
	return known
}

// keyOf joins a topic's names with a character that none of them can hold.
func keyOf(names []string) string { return strings.Join(names, "#") }

func (in *inquiry) PhrasesFor(names []string) []string {
	if len(in.router.phrases) == 0 {
		return nil
	}
	return in.recall(question{kind: phrasesOfTopic, subject: keyOf(names)}, func() answer {
		return answer{list: in.router.catalogue.PhrasesFor(names)}
	}).list
}

func (in *inquiry) TopicsFor(tenant, phrase string) []string {
	return in.recall(question{kind: topicsOfPhrase, subject: phrase, object: tenant}, func() answer {
		return answer{list: in.router.catalogue.TopicsFor(tenant, phrase)}
	}).list
}

func (in *inquiry) Fit(phrase string, names []string) float64 {
	return in.recall(question{kind: fitOfTopic, subject: keyOf(names), object: phrase}, func() answer {
		return answer{fit: in.router.catalogue.Fit(phrase, names)}
	}).fit
}

func (in *inquiry) PublishesOldName(forward *virtualtopic.Rule, clientID string) bool {
	return in.recall(question{kind: publishesOldName, rule: forward, subject: clientID}, func() answer {
		return answer{yes: in.router.oldNames.PublishesOldName(forward, clientID)}
	}).yes
}

func (in *inquiry) HeldFilter(forward *virtualtopic.Rule, clientID, filter string) bool {
	return in.recall(question{kind: heldFilter, rule: forward, subject: clientID, object: filter}, func() answer {
		return answer{yes: in.router.oldNames.HeldFilter(forward, clientID, filter)}
	}).yes
}

func (in *inquiry) isOpen(names []string) bool {
	return !in.recall(question{kind: isClosed, subject: keyOf(names)}, func() answer {
		return answer{yes: !in.router.catalogue.IsOpen(names)}
	}).yes
}

// isLikeLearned reports whether a learned bind holds for the planner's message.
func (in *inquiry) isLikeLearned(p *Planner, test virtualtopic.Test) bool {
	return !in.recall(question{kind: isUnlikeLearned, rule: test.Rule, subject: test.Topic}, func() answer {
		return answer{yes: !p.isLikeLearned(&test)}
	}).yes
}
