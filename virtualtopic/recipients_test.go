package virtualtopic_test

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	vt "github.com/vtmq/vtmq/virtualtopic"
)

func TestNamesThatAClientReceives(t *testing.T) {
	rename := rules{forward("old/#", "new/#")}
	merge := rules{forward("a/old", "c"), forward("b/old", "c")}
	tests := []struct {
		name             string
		rules            rules
		client           vt.Client // reader, if not given
		filters, publish string    // filters are parted by spaces
		want             string
	}{
		{name: "overlapping filters", filters: "a/+ a/# #", publish: "a/x", want: "a/x"},
		{name: "old filter, new name", rules: rename, filters: "old/+", publish: "new/x", want: "old/x"},
		{name: "new filter, old name", rules: rename, filters: "new/+", publish: "old/x", want: "new/x"},
		{name: "# sees the publisher's name", rules: rename, filters: "#", publish: "old/x", want: "old/x"},
		{name: "one name covers both", rules: rename, filters: "old/+ #", publish: "new/x", want: "old/x"},
		{name: "two names are needed", rules: rename, filters: "old/+ new/+ #", publish: "old/x", want: "old/x new/x"},
		{name: "a tie goes to the publisher's name", rules: merge, filters: "+/old", publish: "a/old", want: "a/old"},
		{name: "and then to the newest", rules: merge, filters: "+/old", publish: "c", want: "b/old"},
		{name: "the middle of a chain", rules: rules{forward("a", "b"), forward("b", "c")}, filters: "b", publish: "a", want: "b"},
		{name: "a name that went elsewhere is not one", rules: rules{forward("a/#", "b/#"), forward("a/x", "c")}, filters: "a/#", publish: "b/x"},
		{name: "a bind is one-way", rules: rules{bind("*", "a", "b")}, filters: "a", publish: "b"},
		{name: "a bind takes the message away", rules: rules{bind("*", "a", "b")}, filters: "a", publish: "a"},
		{name: "a copy is a message of its own", rules: rules{copyTo("a", "b")}, filters: "#", publish: "a", want: "a b"},

		{name: "as defaults to $me/<actual topic>", rules: rules{subscribe("app", "a/#", "")}, filters: "$me/#", publish: "a/x", want: "$me/a/x"},
		{name: "as is a pattern", rules: rules{subscribe("app", "home/{plug}/power", "cmnd/{plug}/POWER")},
			filters: "cmnd/+/POWER", publish: "home/fan/power", want: "cmnd/fan/POWER"},
		{name: "a rule needs a matching filter", rules: rules{subscribe("app", "a", "")}, filters: "b +/a $me/b", publish: "a"},
		{name: "another client's rule", rules: rules{subscribe("dev", "a", "")}, filters: "$me/#", publish: "a"},
		{name: "a user's rule", rules: rules{forUser("bob", subscribe("", "a", ""))}, filters: "$me/#", publish: "a", want: "$me/a"},
		{name: "a rule for a pattern of IDs", rules: rules{subscribe("a*", "a", "to/{client}")}, filters: "to/app", publish: "a", want: "to/app"},
		{name: "its own commands", rules: rules{subscribe("*", "cmd/{client}/#", "$me/#")}, client: vt.Client{ID: "a/b%+"},
			filters: "$me/#", publish: "cmd/a%2Fb%25%2B/on", want: "$me/on"},
		{name: "another's commands", rules: rules{subscribe("*", "cmd/{client}/#", "$me/#")}, filters: "$me/#", publish: "cmd/dev/on"},
		{name: "the bare $me", rules: rules{subscribe("app", "a/#", "")}, filters: "$me", publish: "a/x", want: "$me"},
		{name: "the bare $me gets only $me names", rules: rules{subscribe("app", "a", "b")}, filters: "$me", publish: "a"},
		{name: "two rules, one message", rules: rules{subscribe("app", "a/#", ""), subscribe("app", "a/+", "")},
			filters: "$me/#", publish: "a/x", want: "$me/a/x"},
		{name: "a rule and a plain filter", rules: rules{subscribe("app", "a", "b")}, filters: "#", publish: "a", want: "a"},
		{name: "a rule follows a forward", rules: append(rules{subscribe("app", "old/#", "")}, rename...),
			filters: "$me/#", publish: "old/x", want: "$me/new/x"},
		{name: "and so does its old name", rules: append(rules{subscribe("app", "old/#", "")}, rename...),
			filters: "$me/old/#", publish: "new/x", want: "$me/old/x"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			subs := subEntry(t, cmp.Or(tt.client, reader), strings.Fields(tt.filters)...)
			got := deliveries(t, tableOf(t, tt.rules...), subs, tt.publish)
			wantList(t, "received", namesOf(got), strings.Fields(tt.want)...)
		})
	}
}

func TestEveryFilterIsServedAmongManyNames(t *testing.T) {
	var merges rules
	for i := range 20 {
		merges = append(merges, forward(fmt.Sprint("old/", i), "new"))
	}
	got := deliveries(t, tableOf(t, merges...), subEntry(t, reader, "#", "old/+", "old/3", "old/7"), "new")
	wantList(t, "received", namesOf(got), "old/7", "old/3")
}

func TestOneDeliveryCarriesTheOptionsOfItsFilters(t *testing.T) {
	subs := new(vt.Subscriptions)
	subs.Add(reader, message.Subscription{Filter: "#", ID: 7, QoS: 2})
	subs.Add(reader, message.Subscription{Filter: "old/+", ID: 3, RetainAsPublished: true})
	subs.Add(device, message.Subscription{Filter: "old/+", NoLocal: true})
	got := deliveries(t, tableOf(t, forward("old/#", "new/#")), subs, "new/x")
	want := []vt.Delivery{{Client: "app", Envelope: message.Envelope{
		Name: "old/x", SubscriptionIDs: []uint32{3, 7}, QoS: 2, Retain: true, Ranking: &message.Ranking{Aliases: []string{"new/x", "old/x"}},
	}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestTheBareMeReceivesAReplyUnderMe(t *testing.T) {
	got := vt.Unrouted("$me/reply").Deliveries(listener(reader, message.Subscription{Filter: "$me"}))
	wantList(t, "received", namesOf(got), "$me")
}

func TestSharedSubscriptions(t *testing.T) {
	tests := []struct {
		name, first, second string
		want                []string
	}{
		{"both on the old filter", "$share/g/old/#", "$share/g/old/#", []string{"w1:old/x w2:old/x"}},
		{"the old and the new filter", "$share/g/old/+", "$share/g/new/+", []string{"w1:old/x w2:new/x"}},
		{"two share names", "$share/g/old/#", "$share/h/new/#", []string{"w1:old/x", "w2:new/x"}},
		{"two different filters", "$share/g/old/#", "$share/g/new/+", []string{"w1:old/x", "w2:new/x"}},
		{"through a subscribe rule", "$share/g/$me/#", "$share/g/$me/#", []string{"w1:$me/new/x w2:$me/new/x"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			table := tableOf(t, forward("old/#", "new/#"), subscribe("w*", "new/#", ""))
			subs := subEntry(t, vt.Client{ID: "w1"}, tt.first)
			subs.Add(vt.Client{ID: "w2"}, subscription(t, tt.second))
			plain, groups := table.Recipients(subs, device.ID, table.Topic("new/x", "old/x"))
			wantList(t, "plain deliveries", namesOf(plain))
			var got []string
			for _, group := range groups {
				var members []string
				for _, member := range group.Members {
					members = append(members, member.Client+":"+member.Name)
				}
				got = append(got, strings.Join(members, " "))
			}
			wantList(t, "groups", slices.Sorted(slices.Values(got)), tt.want...)
		})
	}
}
