package message

import (
	"cmp"
	"fmt"
	"strconv"
)

// The bounds of Settings.
const (
	MaxPriority = 1_000_000
	MaxLoad     = 65_535
	maxName     = 256
)

// Settings are what a subscribe rule, a push and an MQTT 5 SUBSCRIBE can ask for besides a topic.
type Settings struct {
	Name     string `json:"name,omitempty"`
	When     string `json:"when,omitempty"`
	Priority int    `json:"priority,omitempty"`
	MaxLoad  int    `json:"max_load,omitempty"`
	Parent   string `json:"parent,omitempty"`
}

// Check tests everything but the condition.
func (s Settings) Check() error {
	switch {
	case len(s.Name) > maxName || len(s.Parent) > maxName:
		return fmt.Errorf("a subscription's name cannot be longer than %d bytes", maxName)
	case s.Priority < -MaxPriority || s.Priority > MaxPriority:
		return fmt.Errorf("priority must be between %d and %d", -MaxPriority, MaxPriority)
	case s.MaxLoad < 0 || s.MaxLoad > MaxLoad:
		return fmt.Errorf("max_load must be between 1 and %d, or 0 for no limit", MaxLoad)
	case s.Parent != "" && s.Parent == s.Name:
		return fmt.Errorf("%q cannot be its own parent", s.Name)
	}
	return nil
}

// A UserProperty is a name and value that an MQTT 5 client has added to a packet.
type UserProperty struct {
	Key, Value string
}

// ReadSettings takes the settings from the user properties of a SUBSCRIBE, and leaves the others.
func ReadSettings(properties []UserProperty) (s Settings, err error) {
	texts := map[string]*string{"name": &s.Name, "when": &s.When, "parent": &s.Parent}
	numbers := map[string]*int{"priority": &s.Priority, "max_load": &s.MaxLoad}
	seen := map[string]bool{}
	for _, p := range properties {
		switch {
		case texts[p.Key] == nil && numbers[p.Key] == nil:
			continue
		case seen[p.Key]:
			return s, fmt.Errorf("the user property %s is given twice", p.Key)
		case p.Value == "":
			return s, fmt.Errorf("the user property %s cannot be empty", p.Key)
		case texts[p.Key] != nil:
			*texts[p.Key] = p.Value
		default:
			if *numbers[p.Key], err = strconv.Atoi(p.Value); err != nil {
				return s, fmt.Errorf("the user property %s must be a whole number", p.Key)
			}
		}
		seen[p.Key] = true
	}
	return s, s.Check()
}

// A Rank is a delivery's place among those that wait for one client. The zero Rank is the usual one.
type Rank struct {
	Priority int `json:"priority,omitempty"`
	// PhraseDistance grows as the topic fits the subscription's phrase less well. It is 0 with no phrase.
	PhraseDistance int `json:"misfit,omitempty"`
	// MaxLoad is the limit of the subscription or rule that LimitKey identifies.
	MaxLoad  int    `json:"max_load,omitempty"`
	LimitKey string `json:"limiter,omitempty"`
}

// Compare puts the rank that is served first before the other.
func (r Rank) Compare(other Rank) int {
	return cmp.Or(cmp.Compare(other.Priority, r.Priority), cmp.Compare(r.PhraseDistance, other.PhraseDistance))
}

// A Ranking is a delivery's Rank, with the other names under which its topic may still be waiting.
type Ranking struct {
	Rank
	Aliases []string
}
