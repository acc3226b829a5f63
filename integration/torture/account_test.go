package torture

// An account has what one receiver got, and the terms on which it was to get it.
type account struct {
	name     string
	life     window // a session that ends takes with it whatever had not arrived
	arrivals map[*message][]arrival
	filters  *timeline[filterSet] // of a session whose subscriptions change
	cleanOn  *connection          // of a clean session, which ends with that line

	// outcomes lists each result that would be right.
	outcomes func(*memory, routing) []outcome

	unordered bool   // messages move between members
	relayed   bool   // a push or proxy lies in between, which is at least once whatever the QoS
	onceOnly  string // if set, QoS 2 is exactly once only while a rule of this kind is in force
}

func sessionAccount(client string) *account {
	a := &account{name: client, filters: newTimeline(filterSet{})}
	a.outcomes = func(mem *memory, r routing) (all []outcome) {
		for _, fs := range a.filters.during(r.routed) {
			all = append(all, r.deliver(mem, client, fs)...)
		}
		return all
	}
	return a
}

// under is the outcome for a receiver of one root.
func (r routing) under(root string) outcome {
	if !r.reaches(root) {
		return outcome{}
	}
	return outcome{root + "/" + r.leaf: {qos: r.qos}}
}

func always(root string) func(*memory, routing) []outcome {
	return func(_ *memory, r routing) []outcome { return []outcome{r.under(root)} }
}

func shareAccount() *account {
	return &account{name: "the $share group", unordered: true, outcomes: always(shareRoot)}
}

func splitAccount() *account {
	return &account{name: "the split's members", unordered: true, onceOnly: "split", outcomes: always(splitRoot)}
}

// memberAccount is for an ordinary subscriber, which may be passed over while there is a split.
func memberAccount(client string) *account {
	return &account{name: client, unordered: true, outcomes: func(_ *memory, r routing) []outcome {
		if r.rules.has("split") {
			return []outcome{r.under(splitRoot), {}}
		}
		return []outcome{r.under(splitRoot)}
	}}
}

func proxiedAccount() *account {
	return &account{name: "the local subscriber of the proxied topic", relayed: true, outcomes: always(proxiedRoot)}
}

func remoteAccount() *account {
	return &account{name: "the remote's subscriber", relayed: true, outcomes: func(_ *memory, r routing) []outcome {
		if r.rules.has("proxy") && r.reaches(proxiedRoot) {
			return []outcome{{remoteRoot + "/" + r.leaf: {qos: r.qos}}}
		}
		return []outcome{{}}
	}}
}

func hookAccount(name string) *account {
	return &account{name: "the webhook " + name, relayed: true, outcomes: func(_ *memory, r routing) []outcome {
		if push, ok := r.rules[slot{kind: "push", key: name}]; ok && push.when.passes(r.message) {
			return []outcome{r.under(push.from)}
		}
		return []outcome{{}}
	}}
}
