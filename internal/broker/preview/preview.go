// Package preview says what a change would touch: clients, queues, retained values, payloads and rights.
// It tries a change of rules out with the table's own code, changes nothing, and bounds its work.
package preview

import (
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// MaxListed is where each list of a Preview is cut off.
	MaxListed = 100
	// No more rules are looked into once MaxExamined have been, or once MaxEffort clients and values have come up.
	MaxExamined = 1000
	MaxEffort   = 1_000_000
)

// A Preview is what a change would touch.
type Preview struct {
	// Topics are the known ones that new forwards would rename. TopicCount is nil if there is no such forward.
	Topics        []string       `json:"topics,omitempty"`
	TopicCount    *int           `json:"topic_count,omitempty"`
	Clients       []string       `json:"clients"`
	ClientCount   int            `json:"client_count"`
	Queues        []TouchedQueue `json:"queues"`
	Retained      []TouchedValue `json:"retained"`
	RetainedCount int            `json:"retained_count"`
	// RetainedClashes is how many values would lose to a newer one. Retained lists those in a clash first.
	RetainedClashes int          `json:"retained_clashes"`
	Names           []NameChoice `json:"names"`
	NameCount       int          `json:"name_count"`
	Access          []string     `json:"access"`
	Warnings        []string     `json:"warnings"`
	// Trials has one for each new rule that maps.
	Trials []Trial `json:"trials,omitempty"`
	// Examples are those that a topic would be taught.
	Examples []string `json:"examples,omitempty"`
	// Discard is how many messages would be deleted.
	Discard int64 `json:"discard,omitempty"`
}

// A TouchedQueue is the backlog of a client or rule.
type TouchedQueue struct {
	Name    string `json:"name"`
	Waiting int64  `json:"waiting"`
	Effect  string `json:"effect"`
}

// A TouchedValue is a retained value.
type TouchedValue struct {
	Topic  string `json:"topic"`
	To     string `json:"to,omitempty"`
	Effect string `json:"effect"`
	Clash  bool   `json:"clash,omitempty"`
}

// A NameChoice says which name of a forward a client would get through a filter that matches both.
type NameChoice struct {
	Client string `json:"client"`
	Filter string `json:"filter"`
	Rule   string `json:"rule"`
	// Gets is the forward's from or its to. It is empty for the name that each publisher uses.
	Gets   string                  `json:"gets,omitempty"`
	Reason virtualtopic.NameReason `json:"reason"`
}

// New returns a Preview whose lists are empty.
func New() *Preview {
	return &Preview{Clients: []string{}, Queues: []TouchedQueue{}, Retained: []TouchedValue{}, Names: []NameChoice{}, Access: []string{}, Warnings: []string{}}
}

// Warn adds a warning.
func (p *Preview) Warn(format string, args ...any) {
	addOnce(&p.Warnings, fmt.Sprintf(format, args...))
}

// AddQueue says what would become of a queue.
func (p *Preview) AddQueue(name string, waiting int64, effect string) {
	addOnce(&p.Queues, TouchedQueue{name, waiting, effect})
}

func (p *Preview) addValue(value TouchedValue) {
	p.RetainedCount++
	addOnce(&p.Retained, value)
}

// addOnce adds an item to a list that has room and does not have it yet.
func addOnce[T comparable](list *[]T, item T) {
	if len(*list) < MaxListed && !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}
