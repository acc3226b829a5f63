package virtualtopic

import (
	"strings"
	"testing"
)

func pushTo(url string) Spec { return Spec{Kind: Push, Owner: ByOperator, Topic: "t", URL: url} }

func mustChange(t *testing.T, table *Table, edit Edit) []*Rule {
	t.Helper()
	change, err := table.Prepare(edit)
	if err != nil {
		t.Fatal(err)
	}
	table.Apply(change)
	return change.Made
}

func TestNoTwoPushesShareABacklog(t *testing.T) {
	table := NewTable(nil, 0)
	rules := mustChange(t, table, Edit{Make: []Spec{pushTo("http://a"), pushTo("http://b"), {Kind: Copy, Owner: ByOperator, From: "x", To: []string{"y"}}}})
	first := rules[0]
	heir := mustChange(t, table, Edit{Make: []Spec{pushTo("http://c")}, Predecessors: map[int]*Rule{0: first}})[0]
	if heir.Lineage != first.Lineage || table.Rule(first.ID()) != nil {
		t.Fatalf("%s has not taken the place of %s", heir, first)
	}
	for want, edit := range map[string]Edit{
		"has taken the place": {Restore: []*Rule{first}},
		"replace both":        {Make: []Spec{pushTo("http://b")}, Predecessors: map[int]*Rule{0: heir}},
		"only a push":         {Make: []Spec{pushTo("http://d")}, Predecessors: map[int]*Rule{0: rules[2]}},
	} {
		if _, err := table.Prepare(edit); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	mustChange(t, table, Edit{Drain: []*Rule{heir}, Restore: []*Rule{first}})
	if got := table.OutboundRules(); len(got) != 2 || got[0] != first {
		t.Errorf("after an undo, the pushes are %v", got)
	}
}

func TestOnlyAPushThatIsPlainlyEditedKeepsItsBacklog(t *testing.T) {
	for _, c := range []struct {
		before, after string
		// lineages has that of each push afterwards. The earlier ones have 1 and 2.
		lineages []uint64
	}{
		{"http://a", "https://b", []uint64{1}},
		{"http://u:1@a http://u:1@b", "http://u:2@b http://u:2@a", []uint64{2, 1}},
		{"http://a http://b", "http://b http://c", []uint64{2, 1}},
		{"http://a http://b", "http://c http://d", []uint64{3, 4}},
		{"http://a", "kafka://a/t", []uint64{2}},
	} {
		specs := func(urls string) (all []Spec) {
			for url := range strings.FieldsSeq(urls) {
				all = append(all, pushTo(url))
			}
			return all
		}
		table := NewTable(nil, 0)
		edit := Edit{Drain: mustChange(t, table, Edit{Make: specs(c.before)}), Make: specs(c.after)}
		edit.PairPushes(table)
		for i, rule := range mustChange(t, table, edit) {
			if rule.Lineage != c.lineages[i] {
				t.Errorf("from %s to %s: %s has the lineage %d, want %d", c.before, c.after, rule, rule.Lineage, c.lineages[i])
			}
		}
	}
}

func FuzzNoPlaceholderChangesTheHost(f *testing.F) {
	f.Add("http://u:p@h:1/a/{m}?b={client}#c", "x", "a@b/..")
	f.Add("https://h?{m}", "@other", "/")
	f.Fuzz(func(t *testing.T, url, level, client string) {
		rule, err := Compile(Spec{Kind: Push, Topic: "a/{m}", URL: url}, 1)
		if err != nil || rule.Destination() != Webhook {
			return
		}
		template, _ := rule.Template(url)
		if filled, err := template.FillURL("a/"+level, client); err == nil && splitURL(filled).host != splitURL(url).host {
			t.Errorf("%q became %q", url, filled)
		}
	})
}
