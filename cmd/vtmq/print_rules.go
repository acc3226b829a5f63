package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/internal/broker/inspect"
	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/virtualtopic"
)

func printRules(table io.Writer, rules []control.RuleView) {
	fmt.Fprintln(table, "ID\tKIND\tFROM\tTO\tCLIENT\tUSER\tOWNER\tMESSAGES\tDETAILS")
	for _, rule := range rules {
		from, to := cmp.Or(rule.From, rule.Topic), strings.Join(rule.To, ", ")
		switch rule.Kind {
		case virtualtopic.Subscribe:
			to = cmp.Or(rule.As, "$me/<actual topic>")
		case virtualtopic.Split:
			to = virtualtopic.Spec{Weights: rule.Weights}.Shares()
		case virtualtopic.Push:
			to = rule.URL
		case virtualtopic.Proxy, virtualtopic.Bridge:
			to += " on " + rule.Remote
		}
		if rule.About != "" {
			from = "about " + strconv.Quote(rule.About)
		}
		printRow(table, rule.ID, string(rule.Kind), from, to, rule.Client, rule.User, string(rule.Owner), fmt.Sprint(rule.Messages), ruleDetails(rule))
	}
}

// ruleDetails formats the fields that few rules have.
func ruleDetails(rule control.RuleView) string {
	var parts []string
	add := func(given bool, text string) {
		if given {
			parts = append(parts, text)
		}
	}
	add(rule.Tenant != "", "tenant "+rule.Tenant)
	add(rule.Kind == virtualtopic.Quota, rule.String())
	add(rule.Draining, "removed, and draining")
	add(rule.Direction != "", "direction "+string(rule.Direction))
	add(rule.Name != "", "name "+rule.Name)
	add(rule.Parent != "", "parent "+rule.Parent)
	add(rule.When != "", "when "+rule.When)
	add(rule.Decode != "", "decode "+string(rule.Decode))
	add(rule.Map != "", "map "+rule.Map)
	add(rule.Unmap != "", "unmap "+rule.Unmap)
	hasPrograms := rule.Programs != virtualtopic.Programs{} || rule.Backlog != nil && !rule.Kind.HasBacklog()
	add(rule.Failures != 0 && hasPrograms, fmt.Sprint(rule.Failures, " failed"))
	add(rule.Failures != 0 && !hasPrograms, fmt.Sprint(rule.Failures, " could not be evaluated"))
	add(rule.Priority != 0, fmt.Sprint("priority ", rule.Priority))
	add(rule.MaxLoad != 0, fmt.Sprint("max_load ", rule.MaxLoad))
	add(rule.Sticky != "", "sticky by "+string(rule.Sticky))
	add(len(rule.FormerMembers) > 0, "former members that get nothing: "+joinFirst(rule.FormerMembers, len(rule.FormerMembers), 3))
	add(rule.Signed, "signed")
	add(len(rule.Headers) > 0, "headers "+strings.Join(slices.Sorted(maps.Keys(rule.Headers)), ", "))
	add(rule.Batch != 0, fmt.Sprint("batch ", rule.Batch))
	add(rule.Concurrency != 0, fmt.Sprint("concurrency ", rule.Concurrency))
	add(rule.Table != "", "table "+rule.Table)
	add(rule.KafkaKey != "", "kafka_key "+rule.KafkaKey)
	add(len(rule.Keep) > 0, "keep "+joinFirst(rule.Keep, len(rule.Keep), 3))
	add(rule.MaxSize > 0, "max_size "+humanize.Bytes(uint64(rule.MaxSize)))
	if rule.Recording != nil {
		add(true, formatRecording(rule.Recording))
	}
	add(len(rule.Moved) > 0, "moved "+joinFirst(rule.Moved, len(rule.Moved), 3))
	if old := rule.OldNameClients; old != nil {
		add(old.Count == 0, "nobody uses the old name")
		add(old.Count > 0, "old name used by "+joinFirst(old.Clients, old.Count, 3)+"; last seen: "+formatLastSeen(old, 3))
	}
	if b := rule.Backlog; b != nil && !rule.Kind.HasBacklog() {
		add(b.SetAside > 0, fmt.Sprint(b.SetAside, " set aside"))
	} else if b != nil {
		add(true, fmt.Sprintf("%d accepted = %d delivered + %d waiting + %d set aside + %d dropped", b.Accepted, b.Delivered, b.Waiting, b.SetAside, b.Dropped))
		add(b.Trouble != "", b.Trouble)
	}
	return strings.Join(parts, "; ")
}

// formatLastSeen says when each of the first clients of an old name was last seen.
func formatLastSeen(old *inspect.OldNameClients, most int) string {
	var seen []string
	for _, id := range old.Clients[:min(len(old.Clients), most)] {
		if slices.Contains(old.Connected, id) {
			seen = append(seen, id+" now")
		} else {
			seen = append(seen, id+" "+humanize.Time(old.Seen[id]))
		}
	}
	return strings.Join(seen, ", ")
}

// printYAML prints rules for vtmq apply. It leaves out those that clients own, because applying them would
// make them an operator's.
func printYAML(out io.Writer, reply control.Reply) {
	fmt.Fprintln(out, "rules:")
	own := 0
	for _, rule := range reply.Rules {
		if rule.Owner.IsClient() {
			own++
		} else if !rule.Draining {
			fmt.Fprintf(out, "  - %s: {%s}\n", rule.Kind, strings.ReplaceAll(yamlFields(rule), "${", "$${"))
		}
	}
	if own > 0 {
		fmt.Fprintf(out, "# left out: clients' own and learned rules (%d)\n", own)
	}
	if reply.Cursor != "" {
		fmt.Fprintf(out, "# there are more: add --cursor %s\n", printable(reply.Cursor))
	}
}

// yamlFields formats a rule's fields. It quotes strings as Go does, which is also valid YAML.
func yamlFields(rule control.RuleView) string {
	var fields, weights, headers []string
	add := func(name, value string, given bool) {
		if given {
			fields = append(fields, name+": "+value)
		}
	}
	text := func(name, value string) { add(name, strconv.Quote(value), value != "") }
	texts := func(name string, values []string) {
		var quoted []string
		for _, value := range values {
			quoted = append(quoted, strconv.Quote(value))
		}
		add(name, strings.Join(quoted, ""), len(values) == 1)
		add(name, "["+strings.Join(quoted, ", ")+"]", len(values) > 1)
	}
	for _, id := range slices.Sorted(maps.Keys(rule.Weights)) {
		weights = append(weights, strconv.Quote(id)+": "+strconv.FormatFloat(rule.Weights[id], 'f', -1, 64))
	}
	for _, name := range slices.Sorted(maps.Keys(rule.Headers)) {
		headers = append(headers, strconv.Quote(name)+": "+strconv.Quote(rule.Headers[name]))
	}
	text("tenant", rule.Tenant)
	text("client", rule.Client)
	text("user", rule.User)
	text("from", rule.From)
	text("topic", rule.Topic)
	text("about", rule.About)
	text("remote", rule.Remote)
	texts("to", rule.To)
	text("direction", string(rule.Direction))
	texts("keep", rule.Keep)
	texts("moved", rule.Moved)
	text("as", rule.As)
	add("weights", "{"+strings.Join(weights, ", ")+"}", len(weights) > 0)
	text("sticky", string(rule.Sticky))
	text("url", rule.URL)
	add("secret", strconv.Quote(virtualtopic.Hidden), rule.Signed)
	add("secret_path", "true", rule.SecretPath)
	add("headers", "{"+strings.Join(headers, ", ")+"}", len(headers) > 0)
	add("batch", strconv.Itoa(rule.Batch), rule.Batch != 0)
	add("concurrency", strconv.Itoa(rule.Concurrency), rule.Concurrency != 0)
	text("table", rule.Table)
	text("kafka_key", rule.KafkaKey)
	text("name", rule.Name)
	text("decode", string(rule.Decode))
	text("when", rule.When)
	text("map", rule.Map)
	text("unmap", rule.Unmap)
	add("priority", strconv.Itoa(rule.Priority), rule.Priority != 0)
	add("max_load", strconv.Itoa(rule.MaxLoad), rule.MaxLoad != 0)
	text("parent", rule.Parent)
	number := func(name string, value int64) { add(name, strconv.FormatInt(value, 10), value != 0) }
	number("max_size", rule.MaxSize)
	number("connections", rule.Connections)
	number("rate", rule.Rate)
	number("bandwidth", rule.Bandwidth)
	number("stored", rule.Stored)
	number("retained", rule.Retained)
	return strings.Join(fields, ", ")
}

func printPreview(table io.Writer, p *control.Preview, revision *uint64) {
	line := func(label, text string) { fmt.Fprintf(table, "%s\t%s\n", label, printable(text)) }
	if len(p.Added)+len(p.Removed) == 0 {
		line("would", cmp.Or(p.Summary, "change nothing"))
	}
	for _, rule := range p.Removed {
		line("would remove", rule.ID+" "+string(rule.Kind)+" {"+yamlFields(rule)+"}")
	}
	for _, rule := range p.Added {
		line("would make", string(rule.Kind)+" {"+yamlFields(rule)+"}")
	}
	if more := p.AddedCount - len(p.Added) + p.RemovedCount - len(p.Removed); more > 0 {
		line("in all", fmt.Sprintf("rules to make: %d, to remove: %d", p.AddedCount, p.RemovedCount))
	}
	for _, example := range p.Examples {
		line("would teach", example)
	}
	if p.TopicCount != nil {
		line("topics", fmt.Sprintf("%d known: %s", *p.TopicCount, cmp.Or(joinFirst(p.Topics, *p.TopicCount, 5), "none")))
	}
	line("clients", joinFirst(p.Clients, p.ClientCount, 20))
	for _, n := range p.Names {
		line("name", fmt.Sprintf("%s (%s) gets %s, since %s", n.Client, n.Filter, cmp.Or(n.Gets, "the name that each publisher uses"), n.Reason.Explanation()))
	}
	if more := p.NameCount - len(p.Names); more > 0 {
		line("name", fmt.Sprintf("and %d more", more))
	}
	for _, q := range p.Queues {
		line("queue", fmt.Sprintf("%s (%d) %s", q.Name, q.Waiting, q.Effect))
	}
	shown := 10
	for shown < len(p.Retained) && p.Retained[shown].Clash { // those come first, and are all shown
		shown++
	}
	for _, value := range p.Retained[:min(len(p.Retained), shown)] {
		line("retained", strings.TrimSuffix(value.Topic+" -> "+value.To, " -> ")+" "+value.Effect)
	}
	if p.RetainedCount > shown {
		line("retained", fmt.Sprintf("and %d more", p.RetainedCount-shown))
	}
	for _, trial := range p.Trials {
		printTrial(line, trial)
	}
	for _, text := range p.Access {
		line("access", text)
	}
	for _, text := range p.Warnings {
		line("WARNING", text)
	}
	if p.Discard > 0 {
		line("discard", fmt.Sprintf("to delete no more than these, give --discard=%d", p.Discard))
	}
	if revision != nil {
		line("revision", fmt.Sprint(*revision))
	}
}
