package virtualtopic_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	vt "github.com/vtmq/vtmq/virtualtopic"
)

const maxOwn = 3

var (
	device = vt.Client{ID: "dev", User: "ann"}
	reader = vt.Client{ID: "app", User: "bob"}
)

type rules = []vt.Spec

func forward(from, to string) vt.Spec {
	return vt.Spec{Kind: vt.Forward, Owner: vt.ByOperator, From: from, To: []string{to}}
}

func copyTo(from string, to ...string) vt.Spec {
	return vt.Spec{Kind: vt.Copy, Owner: vt.ByOperator, From: from, To: to}
}

func bind(client, from string, to ...string) vt.Spec {
	return vt.Spec{Kind: vt.Bind, Owner: vt.ByOperator, Client: client, From: from, To: to}
}

func subscribe(client, filter, as string) vt.Spec {
	return vt.Spec{Kind: vt.Subscribe, Owner: vt.ByOperator, Client: client, Topic: filter, As: as}
}

func forUser(user string, spec vt.Spec) vt.Spec {
	spec.User = user
	return spec
}

func madeBy(c vt.Client, spec vt.Spec) vt.Spec {
	spec.Owner, spec.Client, spec.User = vt.ByClient, c.ID, c.User
	return spec
}

func fromConfig(spec vt.Spec) vt.Spec {
	spec.Owner = vt.ByConfig
	return spec
}

func making(specs ...vt.Spec) vt.Edit { return vt.Edit{Make: specs, MaxOwn: maxOwn} }

func removing(table *vt.Table, id string) vt.Edit {
	return vt.Edit{Remove: []*vt.Rule{table.Rule(id)}}
}

func apply(t testing.TB, table *vt.Table, edit vt.Edit) vt.Change {
	t.Helper()
	change, err := table.Prepare(edit)
	if err != nil {
		t.Fatalf("the edit was refused: %v", err)
	}
	table.Apply(change)
	return change
}

// tableOf makes the rules in order, so the first is r1.
func tableOf(t testing.TB, specs ...vt.Spec) *vt.Table {
	t.Helper()
	table := vt.NewTable(nil, 0)
	apply(t, table, making(specs...))
	return table
}

func subscription(t testing.TB, filter string) message.Subscription {
	t.Helper()
	sub, err := message.Subscription{Filter: filter}.Parse()
	if err != nil {
		t.Fatalf("filter %q: %v", filter, err)
	}
	return sub
}

func subEntry(t testing.TB, c vt.Client, filters ...string) *vt.Subscriptions {
	t.Helper()
	subs := new(vt.Subscriptions)
	for _, filter := range filters {
		subs.Add(c, subscription(t, filter))
	}
	return subs
}

func resolve(t testing.TB, table *vt.Table, publisher vt.Client, name string) []vt.Topic {
	t.Helper()
	topics, err := table.Resolve(publisher, name, vt.ResolveOptions{})
	if err != nil {
		t.Fatalf("publishing to %q: %v", name, err)
	}
	return topics
}

// reached lists the actual topics that a message reaches.
func reached(t testing.TB, table *vt.Table, publisher vt.Client, name string) (actual []string) {
	t.Helper()
	for _, to := range resolve(t, table, publisher, name) {
		actual = append(actual, to.Actual())
	}
	return actual
}

// deliveries lists what is sent out when device publishes to name.
func deliveries(t testing.TB, table *vt.Table, subs *vt.Subscriptions, name string) (all []vt.Delivery) {
	t.Helper()
	for _, to := range resolve(t, table, device, name) {
		some, _ := table.Recipients(subs, device.ID, to)
		all = append(all, some...)
	}
	return all
}

func namesOf(deliveries []vt.Delivery) (names []string) {
	for _, d := range deliveries {
		names = append(names, d.Name)
	}
	return names
}

func idsOf(list []*vt.Rule) (ids []string) {
	for _, rule := range list {
		ids = append(ids, rule.ID())
	}
	return ids
}

func wantList(t testing.TB, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

// An acl gives every client the same rights, as lists of filters.
type acl struct {
	read, write, deny []string
}

func (a acl) MayRead(c vt.Client, name string) bool {
	return anyMatches(a.read, name) && !a.Denied(c, name)
}

func (a acl) MayWrite(c vt.Client, name string) bool {
	return anyMatches(a.write, name) && !a.Denied(c, name)
}

func (a acl) Denied(_ vt.Client, name string) bool { return anyMatches(a.deny, name) }

func anyMatches(filters []string, name string) bool {
	return slices.ContainsFunc(filters, func(filter string) bool { return filterMatches(filter, name) })
}

func listener(c vt.Client, subs ...message.Subscription) vt.Subscriber {
	var held vt.Subscriptions
	for _, sub := range subs {
		held.Add(c, sub)
	}
	return held.Subscriber(c, subs)
}
