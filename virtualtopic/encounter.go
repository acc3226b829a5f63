package virtualtopic

import "slices"

// An Encounter is one way in which a rule that Maps meets a message. A dry run tries it, whoever is subscribed.
type Encounter struct {
	Rule *Rule
	// Name is the one under which the message comes to the rule, and To the one that its results get, if that is known.
	Name, To string
	// Mapping leads from the published payload to those results.
	Mapping *Mapping
	// Back leads from a result to the shape of Name again, if the rule has programs for both ways.
	Back *Mapping
}

// Encounters lists those of the topic's forwards, subscribe rules, pushes, proxy and bridges. A bind or copy has a Republish instead.
func (t Topic) Encounters() (all []Encounter) {
	for i, path := range t.paths {
		if len(path) == 0 {
			continue
		}
		forward, oldName := path[len(path)-1], t.Names[i]
		newName, _ := forward.rename(oldName)
		e := Encounter{forward, oldName, newName, t.ShapeOf(newName), forward.UnmapAfter(nil, newName, oldName)}
		if back := t.ShapeOf(oldName); back != nil && back.Rule == forward && back.Topic == newName {
			e = Encounter{forward, newName, oldName, back, forward.MapAfter(nil, oldName)}
		}
		if e.Back.IsBlocked() {
			e.Back = nil
		}
		all = append(all, e)
	}
	for _, o := range t.offers(anyone) {
		if name, ok := o.nameFor(anyone); ok && o.rule.Maps() && o.shown == o.source {
			all = append(all, Encounter{Rule: o.rule, Name: o.source, To: filterOf(name), Mapping: t.through(o.rule, o.source, o.rule.tests(o.source))})
		}
	}
	for _, push := range t.Pushes() {
		all = append(all, Encounter{Rule: push.Rule, Name: push.Name, Mapping: push.Mapping})
	}
	for _, out := range t.Bridges {
		there, _ := out.Rule.RemoteName(out.Name)
		e := Encounter{Rule: out.Rule, Name: out.Name, To: there, Mapping: out.Mapping}
		if out.Rule.Receives() && out.Rule.Unmap != "" {
			e.Back = out.Rule.UnmapAfter(nil, there, out.Name)
		}
		all = append(all, e)
	}
	if t.Proxy != nil {
		there, _ := t.Proxy.RemoteName(t.ProxiedAs)
		all = append(all, Encounter{Rule: t.Proxy, Name: t.ProxiedAs, To: there, Mapping: t.ProxyMapping()})
	}
	return slices.DeleteFunc(all, func(e Encounter) bool { return !e.Rule.Maps() })
}

// Split parts a mapping into the last steps, which are a rule's own, and what comes before them.
func (m *Mapping) Split(rule *Rule) (before *Mapping, own []*Mapping) {
	for before = m; before != nil && before.Rule == rule; before = before.Before {
		own = append(own, before)
	}
	slices.Reverse(own)
	return before, own
}

// OneWayNote says what is lost by a rule that has a way back and no program for it. It is empty for any other.
func (r *Rule) OneWayNote() string {
	switch {
	case r.Map == "" || r.Unmap != "":
	case r.Kind == Forward:
		return "there is no unmap, so what is published on " + r.To[0] + " is not delivered under " + r.From
	case r.Kind == Bridge && r.Receives():
		return "there is no unmap, so nothing that is published on " + r.To[0] + " at " + r.Remote + " comes in"
	}
	return ""
}
