package virtualtopic

import (
	"fmt"

	"github.com/vtmq/vtmq/internal/topic"
)

// CheckCharacters refuses a rule whose topics hold a character that no client can be sent.
// Compile leaves this out, so that a store which has such a rule still opens.
func (s Spec) CheckCharacters() error {
	for _, text := range append([]string{s.From, s.Topic, s.As}, s.To...) {
		if err := topic.CheckText(text); err != nil {
			return fmt.Errorf("the topic %q %w", text, err)
		}
	}
	return nil
}
