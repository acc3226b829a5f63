package main

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/message"
)

func printReply(out io.Writer, command *control.Command, request control.Request, reply control.Reply) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	switch {
	case reply.Preview != nil:
		printPreview(table, reply.Preview, reply.Revision)
	case reply.Rule != nil && command.Makes != "":
		printRules(table, []control.RuleView{*reply.Rule})
	case reply.Peek != nil:
		printPeek(table, reply.Peek, reply.Rules)
	case reply.Migration != nil:
		printMigration(table, reply.Migration, reply.Rules)
	case reply.Steps != nil:
		printExplanation(table, request, reply)
	case reply.Found != nil:
		printFound(table, reply.Found)
	case reply.Route != nil:
		printRoute(table, reply.Route)
	case reply.Cluster != nil:
		printCluster(table, reply.Cluster)
	case reply.Status != nil:
		printStatus(table, reply.Status, *reply.Revision)
	case reply.Traffic != nil:
		printTraffic(table, reply.Traffic)
	default:
		printList(table, reply.Rules, printRules, "no rules")
		printList(table, reply.Quotas, printQuotas, "no quotas")
		printList(table, reply.Aside, printAside, "nothing is set aside")
		printList(table, reply.Topics.Views, printTopics, "no topics")
		printList(table, reply.Unrouted, printUnrouted, "nothing has landed under auto/")
		printList(table, reply.Tree, printTree, "no topics")
		printList(table, reply.Clients, printClients, "no clients")
		printList(table, reply.Users, printUsers, "no stored users")
		printList(table, reply.Bans, printBans, "no bans")
		printList(table, reply.Tenants, printTenants, "no tenants")
		printList(table, reply.Remotes, printRemotes, "no remotes")
		printList(table, reply.Drops, printDrops, "no drops")
		printList(table, reply.History, printHistory, "no changes")
	}
	if reply.Cursor != "" {
		fmt.Fprintf(table, "there are more: add --cursor '%s'\n", printable(strings.ReplaceAll(reply.Cursor, "'", `'\''`)))
	}
	if reply.Replaced != "" {
		fmt.Fprintln(table, "this rule replaces", printable(reply.Replaced))
	}
	if reply.Note != "" {
		fmt.Fprintln(table, printable(reply.Note))
	}
	if reply.Matcher.Text != "" {
		fmt.Fprintln(table, "matcher:", printable(reply.Matcher.Text))
	}
	if reply.Change != 0 {
		fmt.Fprintf(table, "this is change %d\n", reply.Change)
	}
	return table.Flush()
}

// printList prints nothing for a list that the reply does not have.
func printList[T any](table io.Writer, items []T, printAll func(io.Writer, []T), none string) {
	if len(items) > 0 {
		printAll(table, items)
	} else if items != nil {
		fmt.Fprintln(table, none)
	}
}

func printAside(table io.Writer, messages []control.AsideView) {
	fmt.Fprintln(table, "TIME\tTOPIC\tCAUSE\tBYTES\tPAYLOAD")
	for _, m := range messages {
		printRow(table, formatTime(m.Time), m.Topic, m.Cause, strconv.Itoa(m.Size), formatPayload(m.PayloadView, 80))
	}
}

// formatPayload shows up to most characters of a payload, and binary bytes as Base64.
func formatPayload(view message.PayloadView, most int) string {
	text, label := view.Payload, ""
	if view.Base64 != nil {
		text, label = base64.StdEncoding.EncodeToString(view.Base64), "base64:"
	}
	switch shown := fmt.Sprintf("%.*s", most, text); {
	case view.Size == 0:
		return "(empty)"
	case shown == "":
		return fmt.Sprintf("(%d bytes)", view.Size)
	case shown != text || view.Shown() < view.Size:
		return fmt.Sprintf("%s%s... (%d bytes)", label, shown, view.Size)
	}
	return label + text
}

func formatTime(t time.Time) string { return t.Local().Format(time.DateTime) }

// joinFirst joins at most the first most names, and says how many of count were left out.
func joinFirst(names []string, count, most int) string {
	text := strings.Join(names[:min(len(names), most)], ", ")
	if count > most {
		text += fmt.Sprintf(" and %d more", count-most)
	}
	return cmp.Or(text, "none")
}

var yesOrNo = map[bool]string{true: "yes", false: "no"}

func printTopics(table io.Writer, topics []catalogue.View) {
	fmt.Fprintln(table, "TOPIC\tOPEN\tEXAMPLES\tSAMPLES\tHELD\tDESCRIPTION")
	for _, t := range topics {
		printRow(table, t.Topic, yesOrNo[t.Open], strconv.Itoa(len(t.Examples)), strconv.Itoa(t.Samples), strconv.Itoa(t.Held), t.Description)
	}
}

func printUnrouted(table io.Writer, groups []catalogue.Group) {
	fmt.Fprintln(table, "TOPIC\tHELD\tBINDS\tLAST\tNEAREST OPEN TOPICS\tSAMPLE")
	for _, g := range groups {
		var nearest []string
		for _, c := range g.Nearest {
			nearest = append(nearest, c.Topic)
		}
		sample := strings.Join(g.Samples[:min(len(g.Samples), 1)], "")
		printRow(table, g.Topic, strconv.Itoa(g.Held), strconv.Itoa(g.Binds), formatTime(g.Last), strings.Join(nearest, ", "), fmt.Sprintf("%.80s", sample))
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

// printable escapes the characters that a terminal would act on.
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
