package virtualtopic

import (
	"cmp"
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

// A chainCheck examines the chains that one new forward is part of. It ignores precedence,
// so removing a rule never uncovers a loop.
type chainCheck struct {
	table  *Table
	rule   *Rule
	budget int
	before map[*Rule]bool // the forwards that can lead into rule
	loop   []*Rule
}

// checkChains refuses a new forward, already in the table, that closes a loop or makes
// too long a chain.
func (t *Table) checkChains(rule *Rule) error {
	c := chainCheck{table: t, rule: rule, budget: maxChains, before: map[*Rule]bool{}}
	into := c.longestInto(rule.from.mask, []*Rule{rule})

	// A name can pass an older forward on both sides of the new one, yet pass that only once.
	var around []*Rule
	onward := 1
	c.search(rule, func(path []*Rule) {
		onward = max(onward, len(path))
		if last := path[len(path)-1]; c.before[last] {
			around = append(around, last)
			delete(c.before, last)
		}
	})
	for _, first := range around {
		c.search(first, func([]*Rule) {})
	}

	switch {
	case c.loop != nil:
		others := slices.DeleteFunc(c.loop, func(r *Rule) bool { return r == rule })
		return fmt.Errorf("it would form a loop with %s", listRules(others))
	case into-1+onward > maxChain:
		return fmt.Errorf("it would make a chain of more than %d forwards; remove those that are no longer used", maxChain)
	case c.budget <= 0:
		return fmt.Errorf("it would join more than %d chains of forwards", maxChains)
	}
	return nil
}

// search visits the chains that start with first, until one of them is a loop.
func (c *chainCheck) search(first *Rule, visit func(path []*Rule)) {
	c.table.explore(first.to[0].mask, []*Rule{first}, func(image string, path []*Rule) bool {
		if c.budget--; c.loop != nil || c.budget <= 0 {
			return false
		}
		visit(path)
		if slices.Contains(path, c.rule) && overlap(image, first.from.mask) && c.loopsFrom(first.to[0].mask, path, 1) {
			c.loop = path
		}
		return c.loop == nil && len(path) <= maxChain
	})
}

// longestInto is the length of path once the longest chain that ends in mask is added.
func (c *chainCheck) longestInto(mask string, path []*Rule) int {
	longest := len(path)
	c.table.forwardsTo.Overlapping(mask, func(rule *Rule) {
		if c.budget <= 0 || longest > maxChain || slices.Contains(path, rule) {
			return
		}
		if former, ok := rule.formerName(mask); ok {
			c.budget--
			c.before[rule] = true
			longest = max(longest, c.longestInto(former, append(slices.Clip(path), rule)))
		}
	})
	return longest
}

// loopsFrom takes the names of mask through the forwards of path from the one at next, and reports whether some of
// them loop. Unlike explore it keeps every mask exact, since loops tries only the most general name of each.
func (c *chainCheck) loopsFrom(mask string, path []*Rule, next int) bool {
	rule := path[next%len(path)]
	if !overlap(mask, rule.from.mask) {
		return false
	}
	tried := false
	for part := range exactParts(mask, rule.from.mask) {
		if tried { // the first is paid for as a part of the chain
			if c.budget--; c.budget <= 0 {
				return false
			}
		}
		tried = true
		if next == len(path) {
			if c.loops(part, path) {
				return true
			}
		} else if image, ok := rule.rename(part); ok && c.loopsFrom(image, path, next+1) {
			return true
		}
	}
	return false
}

// loops reports whether path, which ends at image, leads back into its first rule in a
// way that has no sound meaning.
//
// Coming back is sound only when topics move into a deeper part of the space they left,
// as in site/# to site/v2/#, then site/v2/# to site/v3/#: the older forward then leaves
// that part alone. More fixed text around a placeholder counts as deeper too. A name that
// comes back to the new forward no deeper, or that would really pass any forward twice, is a loop.
func (c *chainCheck) loops(image string, path []*Rule) bool {
	first := path[0]
	reentry, ok := translate(image, first.from, first.from, Client{})
	if !ok {
		return false
	}
	// A longer tail only lies under more of the forwards' own to, where they do not apply.
	for tail := range 3 {
		trail, ok := retrace(sample(reentry, tail), path)
		if !ok {
			continue
		}
		start, end := trail[0], trail[len(path)]
		if _, applies := first.rename(end); !applies {
			continue
		}
		if first == c.rule && !isDeeper(end, start) || c.goesRound(trail, path) {
			return true
		}
	}
	return false
}

// isDeeper reports whether a sample has more levels than another, or as many and more text around its wildcards.
func isDeeper(name, other string) bool {
	wildBytes := func(name string) (size int) {
		for level := range strings.SplitSeq(name, "/") {
			if strings.Contains(level, freshLevel) {
				size += len(level)
			}
		}
		return size
	}
	return cmp.Or(cmp.Compare(topic.Depth(name), topic.Depth(other)), cmp.Compare(wildBytes(name), wildBytes(other))) > 0
}

// goesRound reports whether each name of trail is taken by its forward of path, and the
// last by the first again. Other forwards cannot be relied on to stop it: they may be removed.
func (c *chainCheck) goesRound(trail []string, path []*Rule) bool {
	for i, name := range trail {
		if c.table.cameFromTarget(path[i%len(path)], name, path, nil) {
			return false
		}
	}
	return true
}

// retrace lists the names that a topic has along path, given the last.
func retrace(end string, path []*Rule) (trail []string, ok bool) {
	trail, ok = make([]string, len(path)+1), true
	trail[len(path)] = end
	for i := len(path) - 1; ok && i >= 0; i-- {
		trail[i], ok = path[i].formerName(trail[i+1])
	}
	return trail, ok
}

// sample is the most general name that mask matches, with tail levels in place of #.
func sample(mask string, tail int) string {
	levels := strings.Split(strings.ReplaceAll(mask, topic.Single, freshLevel), "/")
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
