package virtualtopic

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

const (
	// maxChain is the most forwards that one name can pass through.
	maxChain = 64
	// maxChains bounds the work of checking one new forward.
	maxChains = 1_000_000
	// freshLevel is a level that no rule spells out, since no topic holds a NUL.
	freshLevel = "\x00"
)

// checkChains refuses a new forward, already in the table, that closes a loop or makes
// too long a chain. It ignores precedence, so removing a rule never uncovers a loop.
func (t *Table) checkChains(rule *Rule) (err error) {
	budget, longest := maxChains, []*Rule{rule}
	t.explore(rule.to[0].filter, longest, func(image string, path []*Rule) bool {
		if len(path) > len(longest) {
			longest = path
		}
		if budget--; err == nil && t.loops(image, path) {
			err = fmt.Errorf("it would form a loop with %s", listRules(path[1:]))
		}
		return err == nil && budget > 0 && len(path) <= maxChain
	})
	switch {
	case err != nil:
		return err
	case t.longestChainInto(rule.from.filter, []*Rule{rule}, &budget)-1+len(longest) > maxChain:
		return fmt.Errorf("it would make a chain of more than %d forwards; remove those that are no longer used", maxChain)
	case budget <= 0:
		return fmt.Errorf("it would join more than %d chains of forwards", maxChains)
	}
	return nil
}

// longestChainInto is the length of path once the longest chain that ends in filter is added.
func (t *Table) longestChainInto(filter string, path []*Rule, budget *int) int {
	longest := len(path)
	t.forwardsTo.Overlapping(filter, func(rule *Rule) {
		if *budget <= 0 || longest > maxChain || slices.Contains(path, rule) {
			return
		}
		if former, ok := rule.formerName(filter); ok {
			*budget--
			longest = max(longest, t.longestChainInto(former, append(slices.Clip(path), rule), budget))
		}
	})
	return longest
}

// loops reports whether path, which ends at image, leads back into its first rule in a
// way that has no sound meaning.
//
// Coming back is sound only when topics move into a deeper part of the space they left,
// as in site/# to site/v2/#, then site/v2/# to site/v3/#: the older forward then leaves
// that part alone. A name that comes back no deeper, or that would really pass one
// forward twice, is a loop.
func (t *Table) loops(image string, path []*Rule) bool {
	first := path[0]
	reentry, ok := translate(image, first.from, first.from, Client{})
	if !ok {
		return false
	}
	for _, tail := range []int{0, 1, 2, maxPatternDepth} {
		end := sample(reentry, tail)
		start, ok := origin(end, path)
		if _, applies := first.rename(end); !ok || !applies {
			continue
		}
		if _, _, again := t.follow(start); again != nil || topic.Depth(end) <= topic.Depth(start) {
			return true
		}
	}
	return false
}

// origin is the name that path takes to end.
func origin(end string, path []*Rule) (name string, ok bool) {
	name, ok = end, true
	for i := len(path) - 1; ok && i >= 0; i-- {
		name, ok = path[i].formerName(name)
	}
	return name, ok
}

// sample is the most general name that filter matches, with tail levels in place of #.
func sample(filter string, tail int) string {
	levels := strings.Split(strings.ReplaceAll(filter, topic.Single, freshLevel), "/")
	if last := len(levels) - 1; levels[last] == topic.Rest {
		levels = append(levels[:last], slices.Repeat([]string{freshLevel}, tail)...)
	}
	return strings.Join(levels, "/")
}

func listRules(rules []*Rule) string {
	texts := make([]string, len(rules))
	for i, rule := range rules {
		texts[i] = rule.String()
	}
	return strings.Join(texts, " and ")
}
