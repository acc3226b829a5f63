// Package compact has a map and a set for where there are very many, most of which hold one element. A Go map
// takes some 200 bytes from its first element on, and these take none until the second.
package compact

import "iter"

// A Map maps keys to pointers that are not nil. The zero Map is empty.
type Map[K comparable, V any] struct {
	key   K
	value *V // nil if key is not in use
	rest  map[K]*V
}

// Len is the number of keys.
func (m *Map[K, V]) Len() int {
	if m.value == nil {
		return len(m.rest)
	}
	return len(m.rest) + 1
}

// Get returns the value under key, or nil.
func (m *Map[K, V]) Get(key K) *V {
	if m.value != nil && m.key == key {
		return m.value
	}
	return m.rest[key]
}

// Put sets the value under key.
func (m *Map[K, V]) Put(key K, value *V) {
	switch {
	case m.Len() == 0 || m.value != nil && m.key == key:
		*m = Map[K, V]{key, value, m.rest}
	case m.rest == nil:
		m.rest = map[K]*V{key: value}
	default:
		m.rest[key] = value
	}
}

// Delete removes key, if it is there.
func (m *Map[K, V]) Delete(key K) {
	if m.value != nil && m.key == key {
		*m = Map[K, V]{rest: m.rest}
	} else if delete(m.rest, key); len(m.rest) == 0 {
		m.rest = nil
	}
}

// All yields the keys and values in no particular order.
func (m *Map[K, V]) All() iter.Seq2[K, *V] {
	return func(yield func(K, *V) bool) {
		if m.value != nil && !yield(m.key, m.value) {
			return
		}
		for key, value := range m.rest {
			if !yield(key, value) {
				return
			}
		}
	}
}

// A Set holds distinct values. The zero Set is empty.
type Set[V comparable] struct {
	one  V // the zero value is kept in rest
	rest map[V]struct{}
}

// Empty reports whether the set holds nothing.
func (s *Set[V]) Empty() bool {
	var zero V
	return s.one == zero && len(s.rest) == 0
}

// Add puts value in the set.
func (s *Set[V]) Add(value V) {
	var zero V
	switch {
	case value != zero && (s.Empty() || s.one == value):
		s.one = value
	case s.rest == nil:
		s.rest = map[V]struct{}{value: {}}
	default:
		s.rest[value] = struct{}{}
	}
}

// Remove takes value out of the set, if it is there.
func (s *Set[V]) Remove(value V) {
	if s.one == value {
		*s = Set[V]{rest: s.rest}
	}
	if delete(s.rest, value); len(s.rest) == 0 {
		s.rest = nil
	}
}

// All yields the values in no particular order.
func (s Set[V]) All() iter.Seq[V] {
	return func(yield func(V) bool) {
		var zero V
		if s.one != zero && !yield(s.one) {
			return
		}
		for value := range s.rest {
			if !yield(value) {
				return
			}
		}
	}
}
