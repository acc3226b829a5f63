package semantic

// A tally is a total and the part of it that was found.
type tally struct{ found, total float32 }

func (t *tally) add(weight, alike float32) {
	t.found += weight * alike
	t.total += weight
}

func (t tally) share() float32 { return ratio(t.found, t.total) }

func (t tally) complete() bool { return t.total > 0 && t.found == t.total }

func ratio(part, whole float32) float32 {
	if whole == 0 {
		return 0
	}
	return part / whole
}
