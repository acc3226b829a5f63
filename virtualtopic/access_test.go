package virtualtopic_test

import (
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	vt "github.com/vtmq/vtmq/virtualtopic"
)

// rights makes an acl from lists of filters that are parted by spaces.
func rights(allow, deny string) acl {
	return acl{read: strings.Fields(allow), write: strings.Fields(allow), deny: strings.Fields(deny)}
}

func TestRightsToPublish(t *testing.T) {
	rename, toSecret := forward("old/#", "new/#"), bind("dev", "", "secret")
	tests := []struct {
		name          string
		rules         rules
		acl           acl
		publish, want string // want is empty for a refusal
	}{
		{"no right", nil, rights("a", ""), "b", ""},
		{"a rename needs no ACL edit", rules{rename}, rights("old/#", ""), "old/x", "new/x"},
		{"the right is to the name used", rules{rename}, rights("old/#", ""), "new/x", ""},
		{"a deny on the new name", rules{rename}, rights("#", "new/x"), "old/x", ""},
		{"a deny on the old name", rules{rename}, rights("#", "old/x"), "new/x", ""},
		{"a copy needs no right", rules{copyTo("a", "b")}, rights("a", ""), "a", "a b"},
		{"$me needs no line", rules{toSecret}, rights("secret", ""), "$me", "secret"},
		{"a bind's to is the name used", rules{bind("dev", "", "old/x"), rename}, rights("old/#", ""), "$me", "new/x"},
		{"a rule for an ID lends nothing", rules{toSecret}, rights("", ""), "$me", ""},
		{"nor one for every user", rules{forUser("*", toSecret)}, rights("", ""), "$me", ""},
		{"nor the client's own", rules{madeBy(device, toSecret)}, rights("", ""), "$me", ""},
		{"an operator's rule for a user lends", rules{forUser("ann", toSecret)}, rights("", ""), "$me", "secret"},
		{"so does the config file's", rules{fromConfig(forUser("ann", toSecret))}, rights("", ""), "$me", "secret"},
		{"but not past a deny", rules{forUser("ann", toSecret)}, rights("", "secret"), "$me", ""},
		{"and not the right to from", rules{forUser("ann", bind("", "a", "b"))}, rights("", ""), "a", ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			table := tableOf(t, tt.rules...)
			table.SetAccess(tt.acl)
			if tt.want != "" {
				wantList(t, "reached", reached(t, table, device, tt.publish), strings.Fields(tt.want)...)
			} else if _, err := table.Resolve(device, tt.publish, vt.ResolveOptions{}); err == nil || message.AsRefusal(err, message.Unspecified).Code != message.NotAuthorized {
				t.Errorf("got %v, want a refusal as not authorized", err)
			}
		})
	}
}

func TestTheBrokerNeedsNoRightsAndIsNotBound(t *testing.T) {
	table := tableOf(t, bind("*", "#", "elsewhere"))
	table.SetAccess(rights("", "#"))
	wantList(t, "reached", reached(t, table, vt.Client{}, "a"), "a")
}

func TestRightsToReceive(t *testing.T) {
	rename, offer := forward("old/#", "new/#"), subscribe("app", "new/#", "")
	tests := []struct {
		name         string
		rules        rules
		acl          acl
		filter, want string
	}{
		{"no right", nil, rights("a", ""), "#", ""},
		{"the name that it may read", rules{rename}, rights("old/#", ""), "#", "old/x"},
		{"no right to the name that it asks for", rules{rename}, rights("old/#", ""), "new/#", ""},
		{"a deny on another name", rules{rename}, rights("#", "old/x"), "new/#", ""},
		{"a rule within its rights", rules{offer}, rights("new/#", ""), "$me/#", "$me/new/x"},
		{"a rule's topic is the name used", rules{subscribe("app", "old/#", "$me/#"), rename}, rights("old/#", ""), "$me/#", "$me/x"},
		{"a rule for an ID lends nothing", rules{offer}, rights("", ""), "$me/#", ""},
		{"nor the client's own", rules{madeBy(reader, offer)}, rights("", ""), "$me/#", ""},
		{"an operator's rule for a user lends", rules{forUser("bob", offer)}, rights("", ""), "$me", "$me"},
		{"only through the rule", rules{forUser("bob", offer)}, rights("", ""), "new/#", ""},
		{"and not past a deny", rules{forUser("bob", offer), rename}, rights("", "old/x"), "$me/#", ""},
		{"as needs a right of its own", rules{forUser("bob", subscribe("", "new/x", "b"))}, rights("", ""), "b", ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			table := tableOf(t, tt.rules...)
			table.SetAccess(tt.acl)
			got, _ := table.Recipients(subEntry(t, reader, tt.filter), device.ID, table.Topic("new/x", "new/x"))
			wantList(t, "received", namesOf(got), strings.Fields(tt.want)...)
		})
	}
}

func TestQueuedDeliveriesAreCheckedAgain(t *testing.T) {
	offer := subscribe("app", "old/#", "")
	tests := []struct {
		name, filter string
		rule         vt.Spec
		later        acl
		want         bool
	}{
		{"the right is kept", "old/#", offer, rights("old/#", ""), true},
		{"the right is withdrawn", "old/#", offer, rights("new/#", ""), false},
		{"another name is denied", "old/#", offer, rights("#", "new/#"), false},
		{"the right to a rule's topic is withdrawn", "$me/#", offer, rights("", ""), false},
		{"it was lent", "$me/#", forUser("bob", offer), rights("", ""), true},
		{"it was lent and is denied", "$me/#", forUser("bob", offer), rights("", "new/#"), false},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			table := tableOf(t, tt.rule, forward("old/#", "new/#"))
			queued := deliveries(t, table, subEntry(t, reader, tt.filter), "old/x")
			table.SetAccess(tt.later)
			if got := table.MayReceive(reader, &queued[0].Envelope); got != tt.want {
				t.Errorf("MayReceive(%+v) = %t", queued[0].Envelope, got)
			}
		})
	}
}
