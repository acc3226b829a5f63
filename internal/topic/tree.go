package topic

import (
	"strings"

	"github.com/vtmq/vtmq/internal/compact"
)

// A Tree maps names or filters to values, and finds those that overlap a given one
// without looking at the others. The zero Tree is empty.
type Tree[V any] struct {
	root node[V]
	size int
}

type node[V any] struct {
	children compact.Map[string, node[V]]
	value    V
	filled   bool
}

// Len is the number of keys.
func (t *Tree[V]) Len() int { return t.size }

// Get returns the value under exactly this key.
func (t *Tree[V]) Get(key string) (value V, ok bool) {
	at := &t.root
	for level := range strings.SplitSeq(key, "/") {
		if at = at.children.Get(level); at == nil {
			return value, false
		}
	}
	return at.value, at.filled
}

// Put sets the value under key.
func (t *Tree[V]) Put(key string, value V) {
	at := &t.root
	for level := range strings.SplitSeq(key, "/") {
		child := at.children.Get(level)
		if child == nil {
			child = &node[V]{}
			at.children.Put(level, child)
		}
		at = child
	}
	if !at.filled {
		t.size++
	}
	at.value, at.filled = value, true
}

// Delete removes key, and the levels that only it used.
func (t *Tree[V]) Delete(key string) {
	if t.root.delete(key) {
		t.size--
	}
}

func (n *node[V]) delete(key string) (found bool) {
	level, rest, more := strings.Cut(key, "/")
	child := n.children.Get(level)
	switch {
	case child == nil:
		return false
	case more:
		found = child.delete(rest)
	default:
		found = child.filled
		*child = node[V]{children: child.children}
	}
	if !child.filled && child.children.Len() == 0 {
		n.children.Delete(level)
	}
	return found
}

// Overlapping visits, in no particular order, the value of every key that overlaps filter.
func (t *Tree[V]) Overlapping(filter string, visit func(V)) {
	filter = parentless(filter)
	level, rest, more := strings.Cut(filter, "/")
	switch {
	case level == Single:
		for key, child := range t.root.children.All() {
			// A lone + matches names of one level, and that level cannot be empty.
			if !strings.HasPrefix(key, "$") && (key != "" || filter != Single) {
				child.enter(key, level, rest, more, visit)
			}
		}
	case strings.HasPrefix(level, "$"):
		t.root.children.Get(level).enter(level, level, rest, more, visit)
	default:
		t.root.search(filter, visit)
	}
}

// Levels visits each level directly under prefix, which is empty or ends in a slash.
// value is zero for a level that is no key itself.
func (t *Tree[V]) Levels(prefix string, visit func(level string, value V, children bool)) {
	at := &t.root
	for level, rest, more := strings.Cut(prefix, "/"); more; level, rest, more = strings.Cut(rest, "/") {
		if at = at.children.Get(level); at == nil {
			return
		}
	}
	for level, child := range at.children.All() {
		visit(level, child.value, child.children.Len() > 0)
	}
}

// All visits every value, in no particular order.
func (t *Tree[V]) All(visit func(V)) { t.root.all(visit) }

// search matches filter against the levels below n.
func (n *node[V]) search(filter string, visit func(V)) {
	level, rest, more := strings.Cut(filter, "/")
	switch level {
	case Rest:
		n.all(visit)
	case Single:
		for key, child := range n.children.All() {
			child.enter(key, level, rest, more, visit)
		}
	default:
		for _, key := range [...]string{level, Single, Rest} {
			n.children.Get(key).enter(key, level, rest, more, visit)
		}
	}
}

// enter goes on from n, whose own level key has matched the filter's level.
func (n *node[V]) enter(key, level, rest string, more bool, visit func(V)) {
	switch {
	case n == nil:
	case key == Rest || level == Rest:
		n.all(visit)
	case more:
		n.search(rest, visit)
	default:
		if n.filled {
			visit(n.value)
		}
		if below := n.children.Get(Rest); below != nil {
			below.all(visit)
		}
	}
}

func (n *node[V]) all(visit func(V)) {
	if n.filled {
		visit(n.value)
	}
	for _, child := range n.children.All() {
		child.all(visit)
	}
}

// An Index is a Tree that holds a set of values under each key.
type Index[V comparable] struct {
	tree Tree[compact.Set[V]]
}

// Empty reports whether the index holds nothing.
func (x *Index[V]) Empty() bool { return x.tree.size == 0 }

// Add puts value under key.
func (x *Index[V]) Add(key string, value V) {
	set, _ := x.tree.Get(key)
	set.Add(value)
	x.tree.Put(key, set)
}

// Remove takes value from under key.
func (x *Index[V]) Remove(key string, value V) {
	set, _ := x.tree.Get(key)
	if set.Remove(value); set.Empty() {
		x.tree.Delete(key)
	} else {
		x.tree.Put(key, set)
	}
}

// OverlappingWhere is Overlapping for the keys that pass. pass is shown any one value of each.
func (x *Index[V]) OverlappingWhere(filter string, pass func(V) bool, visit func(V)) {
	x.tree.Overlapping(filter, func(set compact.Set[V]) {
		passed := false
		for value := range set.All() {
			if passed = passed || pass(value); !passed {
				return
			}
			visit(value)
		}
	})
}

// Overlapping visits, in no particular order, the values of every key that overlaps filter.
func (x *Index[V]) Overlapping(filter string, visit func(V)) {
	x.tree.Overlapping(filter, func(set compact.Set[V]) {
		for value := range set.All() {
			visit(value)
		}
	})
}
