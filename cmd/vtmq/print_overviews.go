package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/internal/broker/inspect"
	"github.com/vtmq/vtmq/internal/control"
)

func printPeek(table io.Writer, p *inspect.Peek, rules []control.RuleView) {
	printTree(table, []*inspect.Branch{p.Branch})
	fmt.Fprintln(table)
	if p.Hidden {
		fmt.Fprintln(table, "its messages are", inspect.Withheld)
	} else if len(p.Messages) == 0 {
		fmt.Fprintln(table, "no messages yet; ask again within 15 s to see those that follow")
	} else {
		fmt.Fprintln(table, "TIME\tCLIENT\tPUBLISHED ON\tPAYLOAD")
	}
	for _, m := range p.Messages {
		printRow(table, formatTime(m.Time), m.Client, cmp.Or(m.PublishedOn, p.Topic), cmp.Or(m.Cause, formatPayload(m.PayloadView, 80)))
	}
	fmt.Fprintln(table)
	printList(table, p.Subscribers, func(table io.Writer, all []inspect.Subscriber) {
		fmt.Fprintln(table, "SUBSCRIBER\tCONNECTED\tAS\tGROUP")
		for _, s := range all {
			printRow(table, s.Client, yesOrNo[s.Connected], cmp.Or(s.As, p.Topic), s.Group)
		}
	}, "no subscribers")
	if more := p.SubscriberCount - len(p.Subscribers); more > 0 {
		fmt.Fprintf(table, "and %d more\n", more)
	}
	fmt.Fprintln(table)
	printList(table, rules, printRules, "no rules")
}

func printMigration(table io.Writer, m *inspect.Migration, rules []control.RuleView) {
	fmt.Fprintln(table, "NAME\tCLIENT\tCONNECTED\tSEEN\tHOW")
	for i, side := range []inspect.MigrationSide{m.Old, m.New} {
		for _, c := range side.Clients {
			var how []string
			if c.Publishes {
				how = append(how, "publishes")
			}
			if c.Subscribes {
				how = append(how, "subscribes")
			}
			if c.MatchesBoth {
				how = append(how, "its filter matches both names; pin it with --moved")
			}
			var seen string
			if !c.Seen.IsZero() {
				seen = formatTime(c.Seen)
			}
			printRow(table, []string{"old", "new"}[i], c.Client, yesOrNo[c.Connected], seen, strings.Join(how, ", "))
		}
	}
	fmt.Fprintf(table, "%d on the old name, %d on the new\n", m.Old.Count, m.New.Count)
	if len(rules) > 0 {
		fmt.Fprintln(table, "\nthese rules need the old name too:")
		printRules(table, rules)
	}
}

func printRemotes(table io.Writer, remotes []control.RemoteView) {
	fmt.Fprintln(table, "REMOTE\tSTATE\tRULES\tTROUBLE")
	for _, r := range remotes {
		var trouble string
		for _, rule := range r.Rules {
			if rule.Backlog != nil {
				trouble = cmp.Or(trouble, rule.Trouble)
			}
		}
		printRow(table, r.Remote, r.State, fmt.Sprint(r.RuleCount), trouble)
	}
}

func printTenants(table io.Writer, tenants []control.TenantView) {
	fmt.Fprintln(table, "TENANT\tUSERS\tCONNECTED\tSESSIONS\tQUEUED\tRECEIVED")
	for _, t := range tenants {
		printRow(table, t.Tenant, fmt.Sprint(t.Users), fmt.Sprint(t.Connected), fmt.Sprint(t.Sessions),
			fmt.Sprintf("%d (%s)", t.Queued, humanize.Bytes(uint64(t.QueuedBytes))), fmt.Sprint(t.Received))
	}
}
