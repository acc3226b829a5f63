package virtualtopic_test

import (
	"testing"

	"github.com/vtmq/vtmq/internal/topic"
	vt "github.com/vtmq/vtmq/virtualtopic"
)

// FuzzCompile tries each pair of patterns as every kind of rule, and routes a name through it.
func FuzzCompile(f *testing.F) {
	f.Add("old/#", "new/#", "old//x", "dev")
	f.Add("tele/{plug}/+", "+/{plug}", "tele/$SYS/$SYS", "a/b")
	f.Add("", "{client}/{user}/#", "$me", "+")
	f.Add("{client}/#", "#", "%23", "#")
	f.Add("a/+", "+", "a/", "$vt")
	f.Add("家/{房间}", "$me/{房间}", "家/客厅", "%2F")
	f.Add("{}/{{x}}/{", "}/{x", "{}/{{x}}/{", "*")
	f.Add("tele/tasmota_{id}/#", "{id}}}/#", "tele/tasmota_$SYS", "x")
	f.Add("a/{client}_{{", "<{user}>", "a/%2B_{", "+")
	f.Fuzz(func(t *testing.T, from, to, name, id string) {
		c := vt.Client{ID: id, User: id}
		routable := topic.CheckName(name) == nil && (vt.IsMine(name) || !vt.Reserved(name)) &&
			topic.CheckName(vt.DummyTopic(id)) == nil && id != ""
		for _, spec := range (rules{bind("*", from, to), forward(from, to), copyTo(from, to), subscribe("*", from, to)}) {
			rule, err := vt.Compile(spec, 1)
			if (rule == nil) == (err == nil) {
				t.Fatalf("Compile(%s) = %v, %v", spec, rule, err)
			}
			if err == nil && routable {
				checkRoutesToValidNames(t, tableOf(t, spec), c, name)
			}
		}
	})
}

func checkRoutesToValidNames(t *testing.T, table *vt.Table, c vt.Client, name string) {
	subs := subEntry(t, c, "#", "$me/#")
	for _, to := range resolve(t, table, c, name) {
		for _, known := range to.Names {
			if topic.CheckName(known) != nil || vt.Reserved(known) || table.Actual(known) != to.Actual() {
				t.Errorf("%v takes %q to a topic with the name %q", table.Rules(), name, known)
			}
		}
		received, _ := table.Recipients(subs, "", to)
		for _, d := range received {
			if err := topic.CheckName(d.Name); err != nil {
				t.Errorf("%v delivers %q as %q: %v", table.Rules(), name, d.Name, err)
			}
		}
	}
}
