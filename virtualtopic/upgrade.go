package virtualtopic

import (
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

// UpgradePatterns rewrites the patterns of a rule from a store of format 1 or 2, so that they mean what they did.
// There a placeholder was a whole level, every other brace stood for itself, and a filter could give a level any name.
func (s *Spec) UpgradePatterns() {
	if s.Owner == Learned {
		return
	}
	filterLevels := strings.Split(s.From+"/"+s.Topic, "/")
	renamed := map[string]string{}
	for _, part := range filterLevels {
		if isWholePlaceholder(part) && strings.HasPrefix(part, "{"+payloadPrefix) {
			other := strings.Replace(part, ".", "_", 1)
			for slices.Contains(filterLevels, other) {
				other = strings.Replace(other, "_", "__", 1)
			}
			renamed[part], filterLevels = other, append(filterLevels, other)
		}
	}
	upgrade := func(text string) string {
		parts := strings.Split(text, "/")
		for i, part := range parts {
			if !isWholePlaceholder(part) {
				parts[i] = PatternFor(part)
			} else if other, ok := renamed[part]; ok {
				parts[i] = other
			}
		}
		return strings.Join(parts, "/")
	}
	s.From, s.Topic, s.As, s.To = upgrade(s.From), upgrade(s.Topic), upgrade(s.As), slices.Clone(s.To)
	for i, to := range s.To {
		s.To[i] = upgrade(to)
	}
}

func isWholePlaceholder(level string) bool {
	name, ok := cutAround("{"+topic.Single+"}", level)
	return ok && name != "" && !strings.ContainsAny(name, "{}")
}
