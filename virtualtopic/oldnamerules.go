package virtualtopic

import "slices"

// OldNameRules lists the operators' rules that reach a forward's topics only through its old name, oldest first.
// Without the forward, they would miss what is published on the new name, or send to a name that nobody receives.
func (t *Table) OldNameRules(forward *Rule) []*Rule {
	isOld := func(p pattern) bool { return overlap(p.mask, forward.from.mask) }
	rules := slices.DeleteFunc(t.Unsorted(), func(r *Rule) bool {
		if r.Lineage == forward.Lineage || r.Owner.IsClient() || r.Kind == Quota {
			return true
		}
		takes := r.About == "" && r.Kind != Forward && isOld(r.from) && forward.needsOldName(r.from.mask)
		sends := (r.Kind == Copy || r.Kind == Bind || r.Kind == Forward) && slices.ContainsFunc(r.to, isOld)
		return !takes && !sends
	})
	slices.SortFunc(rules, oldestFirst)
	return rules
}
