package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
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
	fmt.Fprintln(table, "ID\tKIND\tFROM\tTO\tCLIENT\tUSER\tOWNER")
	for _, rule := range rules {
		from, to := rule.From, strings.Join(rule.To, ", ")
		if rule.Kind == virtualtopic.Subscribe {
			from, to = rule.Topic, cmp.Or(rule.As, "$me/<actual topic>")
		}
		if rule.About != "" {
			from = "about " + strconv.Quote(rule.About)
		}
		printRow(table, rule.ID, string(rule.Kind), from, to, rule.Client, rule.User, string(rule.Owner))
	}
}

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
