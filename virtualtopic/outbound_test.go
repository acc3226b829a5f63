package virtualtopic_test

import (
	"testing"

	vt "github.com/vtmq/vtmq/virtualtopic"
)

func push(filter, path string) vt.Spec {
	return vt.Spec{Kind: vt.Push, Owner: vt.ByOperator, Topic: filter, URL: "https://hooks.example/" + path}
}

func proxy(from, remote string, to ...string) vt.Spec {
	return vt.Spec{Kind: vt.Proxy, Owner: vt.ByOperator, From: from, Remote: remote, To: to}
}

// destinations writes a local topic as its name, and a proxied one as remote:name.
func destinations(topics []vt.Topic) (list []string) {
	for _, to := range topics {
		if to.Proxy == nil {
			list = append(list, to.Actual())
		} else {
			name, _ := to.Proxy.RemoteName(to.ProxiedAs)
			list = append(list, to.Proxy.Remote+":"+name)
		}
	}
	return list
}

func TestProxyResolution(t *testing.T) {
	for _, c := range []struct {
		name, topic string
		rules       rules
		want        []string
	}{
		{"renames", "a/x", rules{proxy("a/#", "far", "site/#")}, []string{"far:site/x"}},
		{"the more specific wins", "a/x", rules{proxy("a/x", "near"), proxy("a/#", "far")}, []string{"near:a/x"}},
		{"follows a forward", "b/x", rules{proxy("a/#", "far"), forward("a/#", "b/#")}, []string{"far:a/x"}},
		{"after a bind", "$me/x", rules{bind("*", "", "a/#"), proxy("a/#", "far")}, []string{"far:a/x"}},
		{"takes a copy", "a/x", rules{copyTo("a/#", "b/#"), proxy("b/#", "far")}, []string{"a/x", "far:b/x"}},
		{"its copies wait for the echo", "a/x", rules{copyTo("a/#", "b/#"), proxy("a/#", "far")}, []string{"far:a/x"}},
		{"but not one to another remote", "a/x", rules{copyTo("a/#", "b/#"), proxy("a/#", "far"), proxy("b/#", "near")}, []string{"far:a/x", "near:b/x"}},
		{"# leaves $ topics", "$app/x", rules{proxy("#", "far")}, []string{"$app/x"}},
	} {
		wantList(t, c.name, destinations(resolve(t, tableOf(t, c.rules...), device, c.topic)), c.want...)
	}
}

func TestAMessageFromARemoteReachesNoRemote(t *testing.T) {
	table := tableOf(t, proxy("a/#", "far", "site/#"), proxy("a/own", "near"), copyTo("a/#", "b/#", "c/#"), proxy("c/#", "near"))
	wantList(t, "a topic that another proxy has won", table.LocalNames("far", "site/own"))
	wantList(t, "another remote's topic", table.LocalNames("near", "site/x"))
	topics, err := table.ResolveFromRemote(table.LocalNames("far", "site/x"), nil, vt.ResolveOptions{})
	wantList(t, "fed", destinations(topics), "a/x", "b/x")

	topics, err2 := table.Resolve(device, "a/x", vt.ResolveOptions{LoopsBack: func(proxy *vt.Rule, _ string) bool { return proxy.Remote == "far" }})
	wantList(t, "published by the remote's own link", destinations(topics), "a/x", "b/x", "near:c/x")
	if err != nil || err2 != nil {
		t.Fatal(err, err2)
	}

	apply(t, table, vt.Edit{Drain: []*vt.Rule{table.Rule("r1")}})
	wantList(t, "while draining", table.LocalNames("far", "site/x"), "a/x")
	wantList(t, "published while draining", destinations(resolve(t, table, device, "a/x")), "a/x", "b/x", "near:c/x")
}

func TestExitsThatAreRefused(t *testing.T) {
	byFile := push("t", "")
	byFile.URL = "file:///t"
	for cause, specs := range map[string]rules{
		"drops a wildcard":    {proxy("a/+", "far", "b")},
		"is reserved":         {proxy("$ctrl/#", "far")},
		"could send those":    {proxy("a/+/x", "far"), proxy("a/y/+", "far")},
		"cannot use {client}": {push("a/{client}", "")},
		"url must be like":    {byFile},
		"stands for a secret": {push("t", "?"+vt.Hidden)},
		"no subscription":     {with(settings{Name: "n"}, subscribe("*", "t", "")), with(settings{Parent: "n"}, push("t", ""))},
	} {
		_, err := vt.NewTable(nil, 0).Prepare(making(specs...))
		wantError(t, err, cause)
	}
}

func TestHooksAreFoundUnderAnyNameAndNarrowedByParents(t *testing.T) {
	table := tableOf(t,
		with(settings{Name: "old", When: "retain"}, push("old/#", "a")),
		with(settings{Parent: "old", When: "qos > 0"}, push("+/temp", "b")),
		forward("old/#", "new/#"),
	)
	for name, want := range map[string][]string{
		"new/temp":   {"r1 old/temp retain", "r2 new/temp qos > 0 retain"},
		"old/door":   {"r1 old/door retain"},
		"other/temp": nil,
	} {
		var got []string
		for _, hook := range resolve(t, table, device, name)[0].Pushes() {
			line := hook.Rule.ID() + " " + hook.Name
			for _, test := range hook.Tests {
				line += " " + test.Rule.When
			}
			got = append(got, line)
		}
		wantList(t, name, got, want...)
	}
}
