package virtualtopic_test

import (
	"slices"
	"strings"
	"testing"

	vt "github.com/vtmq/vtmq/virtualtopic"
)

// fitting is a PhraseMatcher that lists the actual topics of each phrase.
type fitting map[string][]string

func (f fitting) TopicsFor(_, phrase string) []string { return f[phrase] }

// Fit is better for a topic that is earlier in the list.
func (f fitting) Fit(phrase string, names []string) float64 {
	return 1 / float64(1+slices.Index(f[phrase], names[0]))
}

func (f fitting) PhrasesFor(names []string) (phrases []string) {
	for phrase, topics := range f {
		if slices.Contains(topics, names[0]) {
			phrases = append(phrases, phrase)
		}
	}
	slices.Sort(phrases)
	return phrases
}

func about(client, phrase, as string) vt.Spec {
	return vt.Spec{Kind: vt.Subscribe, Owner: vt.ByOperator, Client: client, About: phrase, As: as}
}

func learned(from, to string) vt.Spec {
	return vt.Spec{Kind: vt.Bind, Owner: vt.Learned, Client: device.ID, User: device.User, From: from, To: []string{to}}
}

func TestNamesThatAPhraseGives(t *testing.T) {
	rename := rules{forward("old", "a/x")}
	readOld := acl{read: []string{"old"}, write: []string{"#"}}
	tests := []struct {
		name, filters string // filters are parted by spaces
		rules         rules
		access        vt.Access
		want          string
	}{
		{name: "with the topic", filters: "$find/heat/#", want: "$find/heat/a/x"},
		{name: "without it", filters: "$find/heat", want: "$find/heat"},
		{name: "a phrase that does not fit", filters: "$find/cold/#"},
		{name: "a phrase of two levels", filters: "$find/heat/room/#", want: "$find/heat/room/a/x"},
		{name: "the topic is not part of the phrase", filters: "$find/heat/a/x"},
		{name: "beside a plain filter", filters: "$find/heat/# #", want: "$find/heat/a/x a/x"},
		{name: "the actual name", rules: rename, filters: "$find/heat/#", want: "$find/heat/a/x"},
		{name: "the name that may be read", rules: rename, access: readOld, filters: "$find/heat/#", want: "$find/heat/old"},
		{name: "no name may be read", access: readOld, filters: "$find/heat/# $find/heat"},
		{name: "a deny on a former name", rules: rename, filters: "$find/heat/#",
			access: denyTo{acl{read: []string{"#"}, write: []string{"#"}}, reader, "old"}},

		{name: "a rule", rules: rules{about("app", "heat", "")}, filters: "$me/#", want: "$me/a/x"},
		{name: "a rule with as", rules: rules{about("*", "heat", "in/{client}")}, filters: "in/+", want: "in/app"},
		{name: "a rule's phrase with wildcards", rules: rules{about("app", "c++ #1", "")}, filters: "$me/#", want: "$me/a/x"},
		{name: "two rules that fit", rules: rules{about("app", "heat", ""), about("app", "heat/room", "")}, filters: "$me/#", want: "$me/a/x"},
		{name: "another client's rule", rules: rules{about("dev", "heat", "")}, filters: "$me/#"},
		{name: "a rule lends nothing", rules: rules{forUser("bob", about("", "heat", ""))}, access: readOld, filters: "$me/#"},
		{name: "a rule needs the right to only one name", rules: append(rules{about("app", "heat", "")}, rename...),
			access: readOld, filters: "$me/#", want: "$me/a/x"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			table := tableOf(t, test.rules...)
			table = table.Knowing(facts{fitting: fitting{"heat": {"a/x"}, "heat/room": {"a/x"}, "c++ #1": {"a/x"}, "cold": {"b"}}})
			table.SetAccess(test.access)
			subs := subEntry(t, reader, strings.Fields(test.filters)...)
			live := namesOf(deliveries(t, table, subs, "a/x"))
			subscriber := subs.Subscriber(reader, subs.Of(reader.ID))
			retained := namesOf(table.For(subscriber).Topic("a/x", "a/x").Deliveries(subscriber))
			wantList(t, "live", slices.Sorted(slices.Values(live)), strings.Fields(test.want)...)
			wantList(t, "retained", slices.Sorted(slices.Values(retained)), strings.Fields(test.want)...)
		})
	}
}

// denyTo adds to an acl a deny for one client.
type denyTo struct {
	acl
	client vt.Client
	name   string
}

func (d denyTo) Denied(c vt.Client, name string) bool { return c == d.client && name == d.name }

func TestLearnedBinds(t *testing.T) {
	tests := []struct {
		name          string
		rules         rules
		publish, want string
	}{
		{"its own name", rules{learned("$me/a", "t")}, "$me/a", "t"},
		{"no name below it", rules{learned("$me/a", "t")}, "$me/a/b", ""},
		{"braces are not patterns", rules{learned("$me/{x}", "t/{client}")}, "$me/{x}", "t/{client}"},
		{"so they match nothing else", rules{learned("$me/{x}", "t")}, "$me/a", ""},
		{"it follows a forward", rules{learned("$me", "t"), forward("t", "u")}, "$me", "u"},
		{"a later one replaces it", rules{learned("$me", "t"), learned("$me", "u")}, "$me", "u"},
		{"the client's own wins", rules{madeBy(device, bind("", "$me/#", "own/#")), learned("$me", "t")}, "$me", "own"},
		{"an operator's wins", rules{bind("*", "$me/#", "plant/#"), learned("$me", "t")}, "$me", "plant"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			wantList(t, "topics", reached(t, tableOf(t, test.rules...), device, test.publish), strings.Fields(test.want)...)
		})
	}
}

func TestChosenTopicTakesForwardsAndCopiesButNoBind(t *testing.T) {
	table := tableOf(t, bind("*", "t", "bound"), forward("t", "u"), copyTo("u", "archive"))
	topics, err := table.ResolveChosen(device, "t", vt.ResolveOptions{})
	if err != nil || len(topics) != 2 || topics[0].Actual() != "u" || topics[1].Actual() != "archive" {
		t.Errorf("got %v and the error %v, want u and archive", topics, err)
	}
	table.SetAccess(acl{write: []string{"bound"}})
	_, err = table.ResolveChosen(device, "t", vt.ResolveOptions{})
	wantError(t, err, "does not allow writing to t")
}

func TestASubscriberWithNoPhraseAsksForNone(t *testing.T) {
	// Any question to the nil Facts inside would panic.
	table, subs := tableOf(t, about("another", "heat", "")).Knowing(struct{ vt.Facts }{}), subEntry(t, reader, "#")
	subscriber := subs.Subscriber(reader, subs.Of(reader.ID))
	wantList(t, "received", namesOf(table.For(subscriber).Topic("a/x", "a/x").Deliveries(subscriber)), "a/x")
}
