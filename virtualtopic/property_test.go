package virtualtopic_test

import (
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	vt "github.com/vtmq/vtmq/virtualtopic"
)

// maxRules keeps the names of a topic, and the topics of a message, few enough to enumerate.
const maxRules = 8

// A world is a table and its model, which go through the same changes.
type world struct {
	table *vt.Table
	subs  vt.Subscriptions
	model model
	held  map[vt.Client][]message.Subscription
	plans []plan
}

// A plan is the outcome of one publish, as the broker would cache it.
type plan struct {
	publisher vt.Client
	name      string
	topics    []vt.Topic
	outcome   outcome
}

type outcome struct {
	Refused    bool
	Names      [][]string
	Deliveries [][]vt.Delivery
	Groups     [][]vt.Group
}

func (w *world) plan(publisher vt.Client, name string) plan {
	topics, err := w.table.Resolve(publisher, name, vt.ResolveOptions{})
	o := outcome{Refused: err != nil}
	for _, to := range topics {
		deliveries, groups := w.table.Recipients(&w.subs, publisher.ID, to)
		o.Names, o.Deliveries, o.Groups = append(o.Names, to.Names), append(o.Deliveries, deliveries), append(o.Groups, groups)
	}
	return plan{publisher, name, topics, o}
}

// replan makes every plan again, and fails if one has changed that would have been kept.
func (w *world) replan(t *rapid.T, invalid func(plan) bool) {
	for i, old := range w.plans {
		w.plans[i] = w.plan(old.publisher, old.name)
		if now := w.plans[i].outcome; !invalid(old) && !reflect.DeepEqual(old.outcome, now) {
			t.Fatalf("the plan of %v for %q changed unannounced\nfrom %+v\nto   %+v", old.publisher, old.name, old.outcome, now)
		}
	}
}

// edit tries a random edit. The change is empty if the edit was refused.
func (w *world) edit(t *rapid.T, draw func(*rapid.T) vt.Spec) vt.Change {
	before := w.table.Rules()
	edit := making(rapid.SliceOfN(rapid.Custom(draw), 1, 2).Draw(t, "make")...)
	if len(before) >= maxRules || len(before) > 0 && oneIn(t, 6, "removes") {
		edit.Remove = []*vt.Rule{pick(t, "remove", before...)}
		edit.Make = edit.Make[1:]
	}
	change, err := w.table.Prepare(edit)
	if !slices.Equal(w.table.Rules(), before) {
		t.Fatalf("Prepare turned %v into %v", before, w.table.Rules())
	}
	w.replan(t, func(plan) bool { return false })
	if err != nil {
		return vt.Change{}
	}

	w.table.Apply(change)
	for _, rule := range edit.Remove {
		w.model.remove(rule.Number)
	}
	for _, spec := range edit.Make {
		w.model.add(spec)
	}
	t.Logf("rules: %v", w.table.Rules())
	if w.table.Len() != len(w.model.rules) || slices.ContainsFunc(w.table.Rules(), func(r *vt.Rule) bool {
		return !slices.ContainsFunc(w.model.rules, func(m *modelRule) bool { return m.number == r.Number })
	}) {
		t.Fatalf("the model holds %v", w.model.rules)
	}
	w.replan(t, func(p plan) bool {
		return slices.ContainsFunc(slices.Concat(change.Removed, change.Added), func(r *vt.Rule) bool {
			return p.outcome.Refused || r.Affects(p.publisher, p.topics)
		})
	})
	return change
}

func (w *world) changeSubscription(t *rapid.T) {
	c, sub := pick(t, "subscriber", someClients...), drawSubscription(t)
	leaves := len(w.held[c]) > 0 && oneIn(t, 4, "unsubscribes")
	if leaves {
		sub = pick(t, "held", w.held[c]...)
	}
	w.held[c] = slices.DeleteFunc(w.held[c], func(old message.Subscription) bool { return old.String() == sub.String() })
	if leaves {
		w.subs.Remove(c.ID, sub)
	} else {
		w.subs.Add(c, sub)
		w.held[c] = append(w.held[c], sub)
	}
	w.replan(t, func(p plan) bool {
		return slices.ContainsFunc(p.topics, func(to vt.Topic) bool { return to.ReceivedBy(c, sub.Filter) })
	})
}

func (w *world) checkPlan(t *rapid.T, p plan) {
	want, allowed := w.model.resolve(p.publisher, p.name)
	if allowed == p.outcome.Refused || !reflect.DeepEqual(p.outcome.Names, want) {
		t.Fatalf("%v publishes to %q: got %+v, want %q, allowed: %t", p.publisher, p.name, p.outcome, want, allowed)
	}
	for i, to := range p.topics {
		for _, c := range someClients {
			subs := slices.DeleteFunc(slices.Clone(w.held[c]), func(sub message.Subscription) bool {
				return sub.Group != "" || sub.NoLocal && c == p.publisher
			})
			live := slices.DeleteFunc(slices.Clone(p.outcome.Deliveries[i]), func(d vt.Delivery) bool { return d.Client != c.ID })
			w.checkDeliveries(t, c, subs, to, live)
			w.checkWideFilters(t, c, subs, to)
		}
		var groups []string
		for _, group := range p.outcome.Groups[i] {
			members := ""
			for _, member := range group.Members {
				members += member.Client + " as " + member.Name + "; "
			}
			groups = append(groups, members)
		}
		slices.Sort(groups)
		if want := w.model.groups(to, w.held); !slices.Equal(groups, want) {
			t.Fatalf("%q goes to the groups %q, want %q", to.Names, groups, want)
		}
	}
}

// checkWideFilters makes sure that a filter is wide for each forward between two names that it matches.
func (w *world) checkWideFilters(t *rapid.T, c vt.Client, subs []message.Subscription, to vt.Topic) {
	for _, sub := range subs {
		only := new(vt.Subscriptions)
		only.Add(c, sub)
		for _, name := range to.Names {
			var passed []*vt.Rule
			w.table.Follow(name, func(forward *vt.Rule, _, later string) {
				if passed = append(passed, forward); !filterMatches(sub.Filter, name) || !filterMatches(sub.Filter, later) {
					return
				}
				for _, forward := range passed {
					if !slices.Contains(w.table.WideFilters(only, forward), vt.WideFilter{Client: c, Filter: sub.Filter}) {
						t.Fatalf("%q matches %q and %q, but is not wide for %v", sub.Filter, name, later, forward)
					}
				}
			})
		}
	}
}

func (w *world) checkDeliveries(t *rapid.T, c vt.Client, subs []message.Subscription, to vt.Topic, live []vt.Delivery) {
	same := func(a, b vt.Delivery) bool {
		a.Ranking, b.Ranking = nil, nil // the model has no queues
		return a.Client == b.Client && reflect.DeepEqual(a.Envelope, b.Envelope)
	}
	if want, known := w.model.deliveries(c, to, subs); known && !slices.EqualFunc(live, want, same) {
		t.Fatalf("%v with %v receives %q as\n%+v, want\n%+v", c, subs, to.Names, live, want)
	}
	if retained := to.Deliveries(listener(c, subs...)); !slices.EqualFunc(live, retained, same) {
		t.Fatalf("%v receives %q live as %+v, but retained as %+v", c, to.Names, live, retained)
	}
	for _, d := range live {
		if !w.table.MayReceive(c, &d.Envelope) {
			t.Fatalf("%v is sent %+v but may not receive it", c, d)
		}
	}
}

// checkSources makes sure that a subscription would be sent every retained value that is its due.
func (w *world) checkSources(t *rapid.T, c vt.Client, sub message.Subscription, topics []vt.Topic) {
	sources := w.table.Sources(c, sub.Filter)
	for _, to := range topics {
		if len(to.Deliveries(listener(c, sub))) > 0 && !anyMatches(sources, to.Actual()) {
			t.Fatalf("%v receives %q through %q, whose sources are %q", c, to.Names, sub.Filter, sources)
		}
	}
}

func TestRoutingAgreesWithTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{table: vt.NewTable(nil, 0), held: map[vt.Client][]message.Subscription{}}
		if w.model.acl = drawACL(t); w.model.acl != nil {
			w.table.SetAccess(w.model.acl)
		}
		for _, name := range rapid.SliceOfN(rapid.SampledFrom(someNames), 8, 8).Draw(t, "names") {
			w.plans = append(w.plans, w.plan(pick(t, "publisher", someClients...), pick(t, "root", "", "", "", "$me/")+name))
		}
		for range 8 {
			w.edit(t, drawRule)
			w.changeSubscription(t)
			for _, p := range w.plans {
				w.checkPlan(t, p)
			}
		}

		var topics []vt.Topic
		for _, name := range someNames {
			topics = append(topics, w.table.Topic(w.table.Actual(name), name))
		}
		for _, c := range someClients {
			for _, sub := range w.held[c] {
				w.checkSources(t, c, sub, topics)
			}
		}
	})
}

func TestAcceptedForwardsKeepTheirInvariants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{table: vt.NewTable(nil, 0)}
		settled, draw := someNames, pick(t, "forwards", drawTangledForward, drawForward, drawPartialForward)
		for range 6 {
			change := w.edit(t, draw)
			if len(change.Added)+len(change.Removed) == 0 {
				continue
			}
			unsettled := w.table.AffectedFilters(change)
			for _, name := range settled {
				if w.table.Actual(name) != name && !anyMatches(unsettled, name) {
					t.Fatalf("%q has moved, but only %q are unsettled", name, unsettled)
				}
			}
			settled = w.checkNames(t)
			w.checkFilters(t, drawFilter(t))
		}
	})
}

// checkNames checks the topic of every enumerable name, and returns their actual names.
func (w *world) checkNames(t *rapid.T) (actuals []string) {
	namesOf := map[string][]string{}
	for _, name := range someNames {
		actual := w.table.Actual(name)
		if want := w.model.actual(name); actual != want || topic.CheckName(actual) != nil {
			t.Fatalf("Actual(%q) = %q, want %q", name, actual, want)
		}
		if namesOf[actual] == nil {
			namesOf[actual], actuals = w.table.Topic(actual, actual).Names, append(actuals, actual)
			// The first is the actual name itself, so this also shows that Actual is idempotent.
			for _, listed := range namesOf[actual] {
				if got := w.table.Actual(listed); got != actual {
					t.Fatalf("%q is listed as a name of %q, but stands for %q", listed, actual, got)
				}
			}
		}
		if !slices.Contains(namesOf[actual], name) {
			t.Fatalf("%q is missing from the names %q", name, namesOf[actual])
		}
	}
	return actuals
}

// checkFilters makes sure that the answers about a whole filter are MQTT filters, and leave out none of its topics.
func (w *world) checkFilters(t *rapid.T, filter string) {
	actuals, allNames := w.table.Actuals(filter), w.table.AllNames(filter)
	for _, answer := range slices.Concat(actuals, allNames, w.table.Downstream(filter)) {
		if err := topic.CheckFilter(answer); err != nil {
			t.Fatalf("%q leads to %q: %v", filter, answer, err)
		}
	}
	for _, name := range someNames {
		if !filterMatches(filter, name) {
			continue
		}
		names := w.model.names(name)
		if !anyMatches(actuals, names[0]) || slices.ContainsFunc(names, func(name string) bool { return !anyMatches(allNames, name) }) {
			t.Fatalf("%q has a topic with the names %q, but its actuals are %q and all its names %q", filter, names, actuals, allNames)
		}
	}
}
