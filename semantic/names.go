package semantic

import (
	"math"
	"slices"
	"strings"
)

// A nameBag is one of the names of a renamed topic, with its words.
type nameBag struct {
	bag
	name string
}

// views returns the topic as it reads under each of its names alone. They are made on demand,
// since an index would otherwise hold the description and examples once for every name.
func (p *Profile) views() []*Profile {
	if len(p.nameBags) == 0 {
		return []*Profile{p}
	}
	views := make([]*Profile, len(p.nameBags))
	for i := range p.nameBags {
		views[i] = p.under(&p.nameBags[i])
	}
	return views
}

func (p *Profile) under(n *nameBag) *Profile {
	view := &Profile{name: p.name, viewName: n.name, examples: p.examples, vectors: p.vectors}
	view.bag = bag{make([]term, 0, len(p.terms)), make([]pair, 0, len(p.pairs)), p.spellings}
	for _, t := range p.terms {
		t.places &^= inName
		if i := n.find(t.key); i >= 0 {
			if t.places == 0 {
				t.role = n.terms[i].role
			}
			t.places |= n.terms[i].places
		}
		if t.places != 0 {
			view.terms = append(view.terms, t)
		}
	}
	for _, both := range p.pairs {
		if both.places = both.places&^inName | n.pairPlaces(both.hash); both.places != 0 {
			view.pairs = append(view.pairs, both)
		}
	}
	return view
}

// bestView returns the topic under the name that suits a text best. Only that view is compared with the
// others, so a topic never competes with itself.
func (x *Index) bestView(p *Profile, t Text) *Profile {
	if len(p.nameBags) == 0 {
		return p
	}
	t.vector = nil // the views differ only in their words
	views := p.views()
	best, top := views[0], float32(math.Inf(-1))
	for _, view := range views {
		if view.madeFrom(t) {
			return view
		}
		alone := newComparison(t, []*Profile{view})
		if alone.vetoes(0) {
			continue
		}
		if score := x.rankers.Words.Score(&alone.evidence()[0]); score > top {
			best, top = view, score
		}
	}
	return best
}

func isAuto(name string) bool { return strings.HasPrefix(name, AutoPrefix) }

// renamedAutos maps a former name under auto/ to the sorted names of the topics that had it.
type renamedAutos map[string][]string

func (h renamedAutos) add(p *Profile) {
	for _, n := range p.nameBags {
		if n.name != p.name && isAuto(n.name) {
			i, _ := slices.BinarySearch(h[n.name], p.name)
			h[n.name] = slices.Insert(h[n.name], i, p.name)
		}
	}
}

func (h renamedAutos) remove(p *Profile) {
	for _, n := range p.nameBags {
		if i, found := slices.BinarySearch(h[n.name], p.name); found {
			deleteAt(h, n.name, i)
		}
	}
}

// madeFor returns the names that the auto/ topic of a text may have now.
func (x *Index) madeFor(t Text) []string {
	name := t.autoName()
	return append([]string{name}, x.renamedAutos[name]...)
}
