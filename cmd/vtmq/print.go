package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/virtualtopic"
)

func printReply(out io.Writer, reply control.Reply) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	switch {
	case reply.Rule != nil:
		printRules(table, []control.RuleView{*reply.Rule})
	case len(reply.Rules) > 0:
		printRules(table, reply.Rules)
	case reply.Rules != nil:
		fmt.Fprintln(table, "no rules")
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
		cells := []string{rule.ID, string(rule.Kind), from, to, rule.Client, rule.User, string(rule.Owner)}
		for i, cell := range cells {
			cells[i] = printable(cmp.Or(cell, "-"))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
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
