package semantic

// A coverage is the total weight of some words, and the part of it that was found.
type coverage struct{ found, total float32 }

func (t *coverage) add(weight, alike float32) {
	t.found += weight * alike
	t.total += weight
}

func (t coverage) share() float32 { return ratio(t.found, t.total) }

func (t coverage) complete() bool { return t.total > 0 && t.found == t.total }

func ratio(part, whole float32) float32 {
	if whole == 0 {
		return 0
	}
	return part / whole
}
