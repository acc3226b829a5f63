package torture

import "math/rand/v2"

var (
	feedNames = []string{"f0", "f1"} // of each client's subscribe rules
	hookNames = []string{"h0", "h1"}
)

// weights are those of the members.
type weights struct {
	W0 int `json:"w0"`
	W1 int `json:"w1"`
	W2 int `json:"w2"`
}

// fields are a rule as commands take it and replies show it.
type fields struct {
	Client   string  `json:"client,omitzero"`
	From     string  `json:"from,omitzero"`
	To       string  `json:"to,omitzero"`
	Topic    string  `json:"topic,omitzero"`
	As       string  `json:"as,omitzero"`
	Name     string  `json:"name,omitzero"`
	When     string  `json:"when,omitzero"`
	Priority int     `json:"priority,omitzero"`
	MaxLoad  int     `json:"max_load,omitzero"`
	Weights  weights `json:"weights,omitzero"`
	Sticky   string  `json:"sticky,omitzero"`
	URL      string  `json:"url,omitzero"`
	Remote   string  `json:"remote,omitzero"`
	Keep     pins    `json:"keep,omitzero"`
	Moved    pins    `json:"moved,omitzero"`
	Map      string  `json:"map,omitzero"`
	Unmap    string  `json:"unmap,omitzero"`
}

func (s slot) fields(r rule, hookURL string) fields {
	f := fields{Client: s.client, When: r.when.text(), Priority: r.priority, MaxLoad: r.maxLoad, Weights: r.weights, Sticky: r.sticky}
	f.Map, f.Unmap = r.mapper.text(), r.unmapper.text()
	switch filter := r.from + "/#"; s.kind {
	case "subscribe":
		f.Topic, f.Name, f.As = filter, s.key, feedRoot(s.key)+"/"+filter
	case "push":
		f.Topic, f.Name, f.URL = filter, s.key, hookURL+"/"+s.key
	case "split":
		f.Topic = filter
	case "proxy":
		f.From, f.To, f.Remote = filter, r.to+"/#", remoteName
	default:
		f.From, f.To, f.Keep, f.Moved = filter, r.to+"/#", r.keep, r.moved
	}
	if r.byKey {
		f.From, f.To, f.Map = r.from+"/{leaf}", r.to+"/{key}", f.Map+" | {($leaf): .}"
	}
	return f
}

// replaces is true if a new rule takes the place of the slot's old one with no remove.
func (s slot) replaces() bool { return s.kind != "bind" && s.kind != "copy" }

func anyCondition(random *rand.Rand) condition {
	return pick(random, 0, 0, condition(random.IntN(levels)))
}

func anyPriority(random *rand.Rand) int { return pick(random, -1, 0, 0, 1, 2) }

func anyMaxLoad(random *rand.Rand) int { return pick(random, 0, 0, 0, 0, 8, 40) }

// keyField is in the marks of the copies that have {key}.
const keyField = "key"

// withAnyPrograms gives a rule new programs, or none.
func withAnyPrograms(random *rand.Rand, s slot, r rule) rule {
	r.mapper, r.unmapper = program{}, program{}
	switch {
	case s.kind == "split", s.kind == "proxy", random.IntN(2) == 0:
	case s.kind == "forward":
		r.mapper = anyProgram(random, "map", s)
		if random.IntN(4) > 0 {
			r.unmapper = anyProgram(random, "unmap", s)
		}
	case s.kind == "copy" && random.IntN(2) == 0:
		r.mapper, r.byKey = anyProgram(random, keyField, s), true
	default:
		if r.mapper = anyProgram(random, s.kind, s); s.kind == "push" {
			r.mapper.fails = noLevel // what it set aside would keep it from draining
		}
	}
	return r
}

// anyRule makes up a rule that can stand beside the others.
func anyRule(random *rand.Rand, others ruleSet) (slot, rule) {
	s, r := anyRoute(random, others)
	if s.kind != "forward" {
		r = withAnyPrograms(random, s, r)
	}
	return s, r
}

func anyRoute(random *rand.Rand, others ruleSet) (slot, rule) {
	for {
		from, to := pick(random, roots...), pick(random, roots...)
		toOrFar := pick(random, to, to, to, to, proxiedRoot, recordedRoot)
		client, when := pick(random, mobileClients...), anyCondition(random)
		switch kind := pick(random, "forward", "forward", "copy", "bind", "subscribe", "subscribe", "split", "push", "proxy", "rename"); {
		case from == to:
		case kind == "forward":
			return anyForward(random, roots, others)
		case kind == "rename":
			if r, taken := others[forwardOf(recordedRoot)]; taken {
				return forwardOf(recordedRoot), r // the operator removes a rule that it picks again
			}
			return forwardOf(recordedRoot), rule{from: recordedRoot, to: renamedRoot}
		case kind == "copy":
			return slot{kind: kind, key: from}, rule{from: from, to: toOrFar, when: when}
		case kind == "bind":
			return slot{kind: kind, client: client}, rule{from: from, to: toOrFar, when: when}
		case kind == "subscribe":
			r := rule{from: from, when: when, priority: anyPriority(random), maxLoad: anyMaxLoad(random)}
			return slot{kind, client, pick(random, feedNames...)}, r
		case kind == "split":
			w := weights{random.IntN(3), random.IntN(3), 1 + random.IntN(3)}
			return slot{kind: kind}, rule{from: splitRoot, weights: w, sticky: pick(random, "", "client", "topic")}
		case kind == "push":
			return slot{kind: kind, key: pick(random, hookNames...)}, rule{from: from, when: when}
		default:
			return slot{kind: kind}, rule{from: proxiedRoot, to: remoteRoot}
		}
	}
}

// anyForward makes up a forward among some roots. In place of an old one, it has other pins, other programs or another to.
func anyForward(random *rand.Rand, among []string, others ruleSet) (slot, rule) {
	for {
		from := pick(random, among...)
		r, taken := others[forwardOf(from)]
		switch roll := random.IntN(5); {
		case taken && roll == 0:
			r.keep, r.moved = anyPins(random)
			return forwardOf(from), r
		case taken && roll == 1:
			return forwardOf(from), withAnyPrograms(random, forwardOf(from), r)
		case !taken:
			r = withAnyPrograms(random, forwardOf(from), r)
		}
		if r.from, r.to = from, pick(random, among...); !others.passes(r.to, from) {
			if !taken && random.IntN(4) == 0 {
				r.keep, r.moved = anyPins(random)
			}
			return forwardOf(from), r
		}
	}
}
