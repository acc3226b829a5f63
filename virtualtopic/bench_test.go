package virtualtopic_test

import (
	"fmt"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	vt "github.com/vtmq/vtmq/virtualtopic"
)

func member(i int) vt.Client {
	return vt.Client{ID: fmt.Sprint("dev", i), User: fmt.Sprint("user", i)}
}

// A fleet has one rule for each of its members.
type fleet struct {
	name    string
	rule    func(id string) vt.Spec
	publish string // a name that the rule of dev7 acts on
}

var (
	forwardFleet = fleet{"forwards", func(id string) vt.Spec { return forward("tele/"+id+"/#", "home/"+id+"/#") }, "tele/dev7/SENSOR"}
	prefixFleet  = fleet{"forwards with +", func(id string) vt.Spec { return forward("+/"+id+"/#", "+/new-"+id+"/#") }, "tele/dev7/SENSOR"}
	bindFleet    = fleet{"binds", func(id string) vt.Spec { return bind(id, "", "home/"+id+"/#") }, "$me/SENSOR"}
	copyFleet    = fleet{"copies", func(id string) vt.Spec { return copyTo("tele/"+id+"/#", "log/"+id+"/#") }, "tele/dev7/SENSOR"}
	commandFleet = fleet{"subscribes", func(id string) vt.Spec { return subscribe(id, "cmd/"+id+"/#", "") }, "cmd/dev7/on"}
	newsFleet    = fleet{"subscribes to one topic", func(id string) vt.Spec { return subscribe(id, "news", "") }, "news"}

	fleets = []fleet{forwardFleet, prefixFleet, bindFleet, copyFleet, commandFleet, newsFleet}
)

func (f fleet) table(b *testing.B, size int) *vt.Table {
	specs := make(rules, size)
	for i := range specs {
		specs[i] = f.rule(member(i).ID)
	}
	return tableOf(b, specs...)
}

func benchmarkResolve(b *testing.B, table *vt.Table, name string) {
	publisher := member(7)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := table.Resolve(publisher, name, vt.ResolveOptions{}); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkResolveWithNoRules(b *testing.B) {
	benchmarkResolve(b, vt.NewTable(nil, 0), "tele/dev7/SENSOR")
}

func BenchmarkResolveAmong10000(b *testing.B) {
	for _, f := range fleets {
		b.Run(f.name, func(b *testing.B) { benchmarkResolve(b, f.table(b, 10_000), f.publish) })
	}
}

// benchmarkOneMore times making a rule and removing it again, which keeps the table's size.
func benchmarkOneMore(b *testing.B, table *vt.Table, spec vt.Spec) {
	for b.Loop() {
		change := apply(b, table, making(spec))
		apply(b, table, vt.Edit{Remove: change.Added})
	}
}

func BenchmarkOneMoreRuleAmong100000(b *testing.B) {
	for _, f := range fleets {
		b.Run(f.name, func(b *testing.B) { benchmarkOneMore(b, f.table(b, 100_000), f.rule("newcomer")) })
	}
	b.Run("a forward that extends them all", func(b *testing.B) {
		benchmarkOneMore(b, forwardFleet.table(b, 100_000), forward("home/#", "house/#"))
	})
}

// BenchmarkRetainedValueAmong100000 is what one member costs when a whole fleet subscribes.
func BenchmarkRetainedValueAmong100000(b *testing.B) {
	table, sr := newsFleet.table(b, 100_000), listener(member(7), message.Subscription{Filter: "$me/#"})
	for b.Loop() {
		if got := table.Topic("news", "news").Deliveries(sr); len(got) != 1 {
			b.Fatalf("got %v", got)
		}
	}
}

func BenchmarkTakersOfAUserAmong100000(b *testing.B) {
	subs := new(vt.Subscriptions)
	for i := range 100_000 {
		subs.Add(member(i), message.Subscription{Filter: "$me/#"})
	}
	rule := tableOf(b, forUser("user7", subscribe("", "news", ""))).Rule("r1")
	for b.Loop() {
		if got := subs.SubscribersOf(rule); len(got) != 1 {
			b.Fatalf("got %v", got)
		}
	}
}
