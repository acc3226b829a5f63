package virtualtopic

import (
	"iter"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

// A mask is a filter in which a + may be part of a level, as in tele/tasmota_+/SENSOR. There it stands for any
// text within the level, even none. A level has at most one +, and a first level with a + does not start with $.
// Every name and every MQTT filter is a mask too.
//
// A mask says exactly what a pattern matches. Package topic, the indexes and other brokers know only filters, so they
// get filterOf a mask, and whatever they find is then tested against the mask itself.

// isPartial reports whether a level has a + and fixed text.
func isPartial(level string) bool { return len(level) > 1 && strings.Contains(level, topic.Single) }

// filterOf is the narrowest MQTT filter that covers a mask.
func filterOf(mask string) string {
	if !strings.Contains(mask, topic.Single) {
		return mask
	}
	for level := range strings.SplitSeq(mask, "/") {
		if isPartial(level) {
			levels := strings.Split(mask, "/")
			for i := range levels {
				if isPartial(levels[i]) {
					levels[i] = topic.Single
				}
			}
			return strings.Join(levels, "/")
		}
	}
	return mask
}

// filtersOf turns masks into filters in place, and returns each once, in order.
func filtersOf(masks []string) []string {
	for i, mask := range masks {
		masks[i] = filterOf(mask)
	}
	slices.Sort(masks)
	return slices.Compact(masks)
}

// overlap is topic.Overlap for masks.
func overlap(a, b string) bool {
	return everyLevel(a, b, levelsOverlap) && topic.Overlap(filterOf(a), filterOf(b))
}

// overlapsAny reports whether mask overlaps one of others.
func overlapsAny(mask string, others []string) bool {
	return slices.ContainsFunc(others, func(other string) bool { return overlap(mask, other) })
}

// covers is topic.Covers for masks.
func covers(outer, inner string) bool {
	return everyLevel(outer, inner, levelCovers) && topic.Covers(filterOf(outer), filterOf(inner))
}

// everyLevel reports whether the levels of two masks pass a test in pairs, as far as both go.
func everyLevel(a, b string, test func(a, b string) bool) bool {
	for moreA, moreB := true, true; moreA && moreB; {
		var levelA, levelB string
		levelA, a, moreA = strings.Cut(a, "/")
		levelB, b, moreB = strings.Cut(b, "/")
		if !test(levelA, levelB) {
			return false
		}
	}
	return true
}

// cutAround returns the part of inner that the + of outer stands for, if outer covers inner.
func cutAround(outer, inner string) (string, bool) {
	prefix, suffix, wild := strings.Cut(outer, topic.Single)
	if !wild {
		return "", outer == inner
	}
	inner, ok := strings.CutPrefix(inner, prefix)
	if !ok {
		return "", false
	}
	return strings.CutSuffix(inner, suffix)
}

func levelCovers(outer, inner string) bool {
	_, ok := cutAround(outer, inner)
	return ok || outer == topic.Rest
}

func levelsOverlap(a, b string) bool {
	if levelCovers(a, b) || levelCovers(b, a) {
		return true
	}
	_, _, ok := commonEnds(a, b)
	return ok
}

// commonEnds returns how a text starts and ends that matches two levels, each of which has a +.
func commonEnds(a, b string) (prefix, suffix string, ok bool) {
	prefix, suffix, wildA := strings.Cut(a, topic.Single)
	otherPrefix, otherSuffix, wildB := strings.Cut(b, topic.Single)
	if len(prefix) < len(otherPrefix) {
		prefix, otherPrefix = otherPrefix, prefix
	}
	if len(suffix) < len(otherSuffix) {
		suffix, otherSuffix = otherSuffix, suffix
	}
	return prefix, suffix, wildA && wildB && strings.HasPrefix(prefix, otherPrefix) && strings.HasSuffix(suffix, otherSuffix)
}

// intersectLevels yields levels that together match exactly the texts which two overlapping levels share. There are
// several only where a prefix can run into a suffix: ab+ and +bc share ab+bc, and also abc.
func intersectLevels(a, b string) iter.Seq[string] {
	return func(yield func(string) bool) {
		switch prefix, suffix, _ := commonEnds(a, b); {
		case levelCovers(a, b):
			yield(b)
		case levelCovers(b, a):
			yield(a)
		case yield(prefix + topic.Single + suffix):
			// A text is at least as long as the fixed text of either level.
			for shared := 1; shared <= len(prefix)+len(suffix)+1-max(len(a), len(b)); shared++ {
				if strings.HasSuffix(prefix, suffix[:shared]) && !yield(prefix+suffix[shared:]) {
					return
				}
			}
		}
	}
}

// capture is what the + of a level stands for in an overlapping one. Where no one mask says that, it is a bare +.
func capture(level, other string) string {
	captured, found := cutAround(level, other)
	if found {
		return captured
	}
	for shared := range intersectLevels(level, other) {
		if found {
			return topic.Single
		}
		captured, found = cutAround(level, shared)
	}
	return captured
}

// exactParts yields masks that together have all the names which mask shares with an overlapping one. The other
// captures exactly from each of them, where from the whole it might capture too much.
func exactParts(mask, other string) iter.Seq[string] {
	levels, others := strings.Split(mask, "/"), strings.Split(other, "/")
	var from func(i int, yield func(string) bool) bool
	from = func(i int, yield func(string) bool) bool {
		if i == min(len(levels), len(others)) {
			return yield(strings.Join(levels, "/"))
		}
		whole := levels[i]
		if !isPartial(whole) || !isPartial(others[i]) {
			return from(i+1, yield)
		}
		defer func() { levels[i] = whole }()
		for levels[i] = range intersectLevels(whole, others[i]) {
			if !from(i+1, yield) {
				return false
			}
		}
		return true
	}
	return func(yield func(string) bool) { from(0, yield) }
}
