package virtualtopic

// Amended completes a forward from the one in force that has the same from and to, so that a command can change pins and
// programs apart. A spec with no programs keeps the programs. One with programs and no pins keeps the pins.
func (t *Table) Amended(spec Spec) Spec {
	if spec.Kind != Forward {
		return spec
	}
	rule, err := Compile(spec, 0)
	if err != nil {
		return spec // making it gives the error
	}
	switch old := t.bySlot[rule.slot()]; {
	case old == nil || old.targets() != rule.targets():
	case spec.Programs == Programs{}:
		spec.Programs = old.Programs
	case len(spec.Keep)+len(spec.Moved) == 0:
		spec.Keep, spec.Moved = old.Keep, old.Moved
	}
	return spec
}
