package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/virtualtopic"
)

func printReply(out io.Writer, command *control.Command, reply control.Reply) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	switch {
	case reply.Rule != nil && command.Makes != "":
		printRules(table, []control.RuleView{*reply.Rule})
	case len(reply.Rules) > 0:
		printRules(table, reply.Rules)
	case reply.Rules != nil:
		fmt.Fprintln(table, "no rules")
	case len(reply.Aside) > 0:
		printAside(table, reply.Aside)
	case reply.Aside != nil:
		fmt.Fprintln(table, "nothing is set aside")
	case len(reply.Topics) > 0:
		printTopics(table, reply.Topics)
	case reply.Topics != nil:
		fmt.Fprintln(table, "no topics")
	case reply.Found != nil:
		printFound(table, reply.Found)
	}
	if reply.Cursor != "" {
		fmt.Fprintf(table, "there are more: add --cursor %q\n", reply.Cursor)
	}
	if reply.Replaced != "" {
		fmt.Fprintln(table, "this rule replaces", printable(reply.Replaced))
	}
	if reply.Note != "" {
		fmt.Fprintln(table, printable(reply.Note))
	}
	return table.Flush()
}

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
		case virtualtopic.Proxy:
			to += " on " + rule.Remote
		}
		if rule.About != "" {
			from = "about " + strconv.Quote(rule.About)
		}
		printRow(table, rule.ID, string(rule.Kind), from, to, rule.Client, rule.User, string(rule.Owner), fmt.Sprint(rule.Messages), details(rule))
	}
}

// details words the fields that few rules have.
func details(rule control.RuleView) string {
	var parts []string
	add := func(given bool, text string) {
		if given {
			parts = append(parts, text)
		}
	}
	add(rule.Draining, "removed, and draining")
	add(rule.Name != "", "name "+rule.Name)
	add(rule.Parent != "", "parent "+rule.Parent)
	add(rule.When != "", "when "+rule.When)
	add(rule.Failures != 0, fmt.Sprint(rule.Failures, " could not be evaluated"))
	add(rule.Priority != 0, fmt.Sprint("priority ", rule.Priority))
	add(rule.MaxLoad != 0, fmt.Sprint("max_load ", rule.MaxLoad))
	add(rule.Sticky != "", "sticky by "+string(rule.Sticky))
	add(rule.Signed, "signed")
	if b := rule.Backlog; b != nil {
		add(true, fmt.Sprintf("%d accepted = %d delivered + %d waiting + %d set aside + %d dropped", b.Accepted, b.Delivered, b.Waiting, b.SetAside, b.Dropped))
		add(b.Trouble != "", b.Trouble)
	}
	return strings.Join(parts, "; ")
}

func printAside(table io.Writer, messages []control.AsideView) {
	fmt.Fprintln(table, "TIME\tTOPIC\tCAUSE\tBYTES\tPAYLOAD")
	for _, m := range messages {
		printRow(table, clock(m.Time), m.Topic, m.Cause, strconv.Itoa(m.Size), fmt.Sprintf("%.80s", m.Payload))
	}
}

func clock(t time.Time) string { return t.Local().Format(time.DateTime) }

var yesOrNo = map[bool]string{true: "yes", false: "no"}

func printTopics(table io.Writer, topics []catalogue.View) {
	fmt.Fprintln(table, "TOPIC\tOPEN\tEXAMPLES\tSAMPLES\tHELD\tDESCRIPTION")
	for _, t := range topics {
		printRow(table, t.Topic, yesOrNo[t.Open], strconv.Itoa(len(t.Examples)), strconv.Itoa(t.Samples), strconv.Itoa(t.Held), t.Description)
	}
}

func printFound(table io.Writer, found *control.Found) {
	if found.Topic == nil {
		fmt.Fprintln(table, "no open topic fits, so it would go to a topic under auto/")
	} else {
		fmt.Fprintln(table, "it would join", printable(*found.Topic))
	}
	if len(found.Candidates) > 0 {
		fmt.Fprintln(table, "\nTOPIC\tSCORE\tOPEN\tKEYWORDS")
	}
	for _, c := range found.Candidates {
		printRow(table, c.Topic, strconv.FormatFloat(c.Score, 'f', 2, 64), yesOrNo[c.Open], strings.Join(c.Keywords, ", "))
	}
}

func printRow(table io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = printable(cmp.Or(cell, "-"))
	}
	fmt.Fprintln(table, strings.Join(cells, "\t"))
}

// printable spells out the characters that a terminal would act on.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
