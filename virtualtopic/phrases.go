package virtualtopic

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// maxPhrase is the most bytes in a phrase.
const maxPhrase = 512

// ErrLearnedDenied means that a client has lost the right to the topic of its learned bind.
var ErrLearnedDenied = message.Refuse(message.NotAuthorized, "the ACL no longer allows writing to the learned topic")

// A PhraseMatcher says which topics fit which phrases. The table itself knows no words.
type PhraseMatcher interface {
	// PhrasesFor lists the phrases in use that fit a topic, given its names with the actual one first.
	PhrasesFor(names []string) []string
	// TopicsFor lists the actual topics of a tenant, or of none, that fit a phrase.
	TopicsFor(tenant, phrase string) []string
	// Fit is how well a topic fits a phrase, from 0 to 1.
	Fit(phrase string, names []string) float64
}

// PhraseOf is the phrase of a filter $find/<phrase> or $find/<phrase>/#, and empty for any other.
func PhraseOf(filter string) string {
	if phrase, ok := strings.CutPrefix(filter, Find+"/"); ok {
		return strings.TrimSuffix(phrase, "/"+topic.Rest)
	}
	return ""
}

// A Phrase is a text by which topics are found among those of a tenant, or of none. With no Text it finds nothing.
type Phrase struct{ Tenant, Text string }

// Phrase is that of one of the client's filters.
func (c Client) Phrase(filter string) Phrase { return Phrase{c.Tenant(), PhraseOf(filter)} }

// Phrase is the rule's About.
func (r *Rule) Phrase() Phrase { return Phrase{r.tenant(), r.About} }

// CheckFind refuses a filter under $find that does not spell out one phrase.
func CheckFind(filter string) error {
	phrase := PhraseOf(filter)
	if topic.Root(filter) == Find && (phrase == "" || topic.HasWildcard(phrase)) {
		return errors.New("a filter under $find is written $find/<phrase>/# or $find/<phrase>")
	}
	return checkPhrase(phrase)
}

func checkPhrase(phrase string) error {
	if len(phrase) > maxPhrase {
		return fmt.Errorf("a phrase cannot be longer than %d bytes", maxPhrase)
	}
	return nil
}

// matchPhrase adds the matches of a $find subscription with a topic that fits its phrase.
func (t Topic) matchPhrase(entry *subEntry, phrase string, add func(match)) {
	if PhraseOf(entry.Filter) != phrase {
		return
	}
	for rank, source := range t.Names {
		name := Find + "/" + phrase
		if name != entry.Filter {
			name += "/" + topic.Local(source)
		}
		if len(name) <= topic.MaxLength {
			add(match{sub: entry, name: name, nameRank: rank, via: message.Via{Source: source}})
		}
	}
}

// fits reports whether the topic fits a phrase. No topic fits the empty one.
func (t Topic) fits(phrase string) bool { return slices.Contains(t.phrases, phrase) }

func (t *Table) topicsFor(phrase Phrase) []string {
	if t.facts == nil || phrase.Text == "" {
		return nil
	}
	return t.facts.TopicsFor(phrase.Tenant, phrase.Text)
}

// For returns a view that is enough for one subscriber's Deliveries. It asks which phrases a topic fits, which can
// take long, only if that could matter to the subscriber.
func (t *Table) For(sr Subscriber) *Table {
	hasPhrase := func(entry *subEntry) bool { return PhraseOf(entry.Filter) != "" }
	matters := slices.ContainsFunc(sr.subs, hasPhrase) ||
		!t.abouts.empty() && slices.ContainsFunc(t.RulesFor(sr.owner.Client), func(r *Rule) bool { return r.About != "" })
	for _, parents := range sr.owner.named {
		matters = matters || slices.ContainsFunc(parents, hasPhrase)
	}
	if matters || t.facts == nil {
		return t
	}
	return t.Knowing(withoutPhrases{t.facts})
}

type withoutPhrases struct{ Facts }

func (withoutPhrases) PhrasesFor([]string) []string { return nil }

// ResolveChosen is Resolve for a topic that was chosen by meaning. No bind acts on it.
func (t *Table) ResolveChosen(publisher Client, name string, options ResolveOptions) ([]Topic, error) {
	rs := resolver{table: t, ResolveOptions: options}
	if err := rs.checkWrite(publisher, name, nil); err != nil {
		return nil, err
	}
	rs.reach(name, nil)
	return rs.copy(publisher)
}

// Names lists every name of the topic that name stands for, the actual one first.
func (t *Table) Names(name string) []string { return t.names(t.Actual(name), "") }

// ReadableName is the first name of a topic that c may read, or empty if there is none.
func (t *Table) ReadableName(c Client, name string) string {
	return t.usableName(c, name, Access.MayRead)
}

// WritableName is the first name of a topic that c may publish to, or empty if there is none.
func (t *Table) WritableName(c Client, name string) string {
	return t.usableName(c, name, Access.MayWrite)
}

func (t *Table) usableName(c Client, name string, may func(Access, Client, string) bool) string {
	if actual := t.Actual(name); !t.isLimited(name, actual) {
		return actual
	}
	names := t.Names(name)
	at := slices.IndexFunc(names, func(name string) bool { return may(t.access, c, name) })
	if at < 0 || deniedName(t.access, c, names) != "" {
		return ""
	}
	return names[at]
}

// parseLiteral makes a pattern that stands for one name, even if that holds braces.
func parseLiteral(name string) (pattern, error) {
	return pattern{levels: make([]level, topic.Depth(name)), mask: name, filter: name}, topic.CheckNameSyntax(name)
}
