// Package page cuts a page out of an unsorted list, without sorting all of it.
package page

import (
	"cmp"
	"slices"
)

// A Page is some items of a list, in order.
type Page[T any] struct {
	Items []T
	// Total is the length of the whole list. More is set if items follow the page.
	Total int
	More  bool
}

// Of returns the first limit items, in the order of compare, of those that pass.
func Of[T any](all []T, limit int, pass func(T) bool, compare func(a, b T) int) Page[T] {
	p := Page[T]{Total: len(all), Items: make([]T, 0, min(len(all), 2*limit))}
	cut := func() {
		slices.SortFunc(p.Items, compare)
		if len(p.Items) > limit {
			p.Items, p.More = p.Items[:limit], true
		}
	}
	for _, item := range all {
		// Once the list has been cut, the item at its end is the one to beat.
		if !pass(item) || p.More && compare(item, p.Items[limit-1]) > 0 {
			continue
		}
		if p.Items = append(p.Items, item); len(p.Items) == 2*limit {
			cut()
		}
	}
	cut()
	return p
}

// First returns the lowest limit items, in order.
func First[T cmp.Ordered](all []T, limit int) []T {
	return Of(all, limit, func(T) bool { return true }, cmp.Compare[T]).Items
}

// Map is the page with each item converted.
func Map[T, U any](p Page[T], convert func(T) U) Page[U] {
	out := Page[U]{Items: make([]U, len(p.Items)), Total: p.Total, More: p.More}
	for i, item := range p.Items {
		out.Items[i] = convert(item)
	}
	return out
}

// Last is the final item of a page that has More.
func (p Page[T]) Last() T { return p.Items[len(p.Items)-1] }
