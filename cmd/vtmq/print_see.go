package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/internal/broker/directsvc"
	"github.com/vtmq/vtmq/internal/broker/inspect"
	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/route"
	"github.com/vtmq/vtmq/internal/traffic"
	"github.com/vtmq/vtmq/virtualtopic"
)

type treeNode struct {
	text     string
	children []*treeNode
}

func (n *treeNode) add(text string) *treeNode {
	n.children = append(n.children, &treeNode{text: text})
	return n.children[len(n.children)-1]
}

func (n *treeNode) print(out io.Writer, first, rest string) {
	fmt.Fprintln(out, first+printable(n.text))
	for i, child := range n.children {
		if i < len(n.children)-1 {
			child.print(out, rest+"├─ ", rest+"│  ")
		} else {
			child.print(out, rest+"└─ ", rest+"   ")
		}
	}
}

// printExplanation prints a tree, with each topic under the copy that first reaches it, or else under the publisher.
func printExplanation(out io.Writer, request control.Request, reply control.Reply) {
	root := &treeNode{text: "some client publishes to " + request.Topic}
	if request.Client != "" {
		root.text = virtualtopic.DummyTopic(request.Client) + " publishes to " + request.Topic
	}
	topics, copiedBy := map[string]*treeNode{}, map[string]*treeNode{}
	nodeOf := func(name string) *treeNode {
		if topics[name] == nil {
			topics[name] = cmp.Or(copiedBy[name], root).add("topic " + name)
		}
		return topics[name]
	}
	// The steps before any topic come first.
	for _, step := range reply.Steps {
		if step.Topic == "" {
			root.add(stepText(step))
		}
	}
	for _, step := range reply.Steps {
		if step.Topic != "" {
			if node := nodeOf(step.Topic).add(stepText(step)); step.To != "" && copiedBy[step.To] == nil {
				copiedBy[step.To] = node
			}
		}
	}
	root.print(out, "", "")
}

func stepText(step inspect.Step) string {
	if step.PayloadView == nil {
		return step.Text
	}
	return step.Text + ": " + formatPayload(*step.PayloadView, payloadWidth)
}

func printClients(table io.Writer, clients []inspect.ClientView) {
	fmt.Fprintln(table, "CLIENT\tUSER\tDUMMY TOPIC\tCONNECTED\tSINCE\tQUEUED\tRULES\tSUBSCRIPTIONS\tDIRECT")
	for _, c := range clients {
		var filters []string
		for _, sub := range c.Subscriptions {
			filters = append(filters, sub.String())
		}
		printRow(table, c.ID, c.User, c.DummyTopic, yesOrNo[c.Connected], formatTime(c.Since), strconv.Itoa(c.Queued),
			joinFirst(c.Rules, c.RuleCount, 5), joinFirst(filters, c.SubscriptionCount, 5), directLinks(c.Direct))
	}
}

func directLinks(direct *directsvc.View) string {
	if direct == nil {
		return ""
	}
	var links []string
	for _, link := range direct.To {
		links = append(links, fmt.Sprintf("%d to %s", link.Messages, link.Client))
	}
	for _, link := range direct.From {
		links = append(links, fmt.Sprintf("%d from %s", link.Messages, link.Client))
	}
	return joinFirst(links, len(links), 5)
}

func printRoute(table io.Writer, r *route.Route) {
	if len(r.Peers)+len(r.Groups) > 0 {
		fmt.Fprintln(table, "PEER\tADDRESS\tAS\tSHARE")
	}
	for _, peer := range r.Peers {
		printRow(table, peer.Client, peer.Address, strings.Join(peer.As, ", "), "all")
	}
	for _, group := range r.Groups {
		var total int64
		for _, m := range group.Members {
			total += m.Weight
		}
		for _, m := range group.Members {
			printRow(table, m.Client, m.Address, strings.Join(m.As, ", "), fmt.Sprintf("%.4g%%", 100*float64(m.Weight)/float64(total)))
		}
	}
	if r.Relay {
		fmt.Fprintln(table, "messages go through the broker for all who are not reached directly")
	} else if len(r.Peers)+len(r.Groups) == 0 {
		fmt.Fprintln(table, "there is no subscriber, so nothing is sent")
	}
}

func printDrops(table io.Writer, drops []message.Dropped) {
	fmt.Fprintln(table, "LAST\tCLIENT\tTOPIC\tREASON\tCOUNT\tRULE\tCAUSE")
	for _, d := range drops {
		if d.Actual != "" {
			d.Topic += " -> " + d.Actual
		}
		printRow(table, formatTime(d.Time), d.Client, d.Topic, d.Reason, fmt.Sprint(d.Count), d.Rule, d.Cause)
	}
}

func printHistory(table io.Writer, changes []control.ChangeView) {
	fmt.Fprintln(table, "CHANGE\tTIME\tWHO\tVIA\tWHAT")
	for _, c := range changes {
		if c.UndoneBy != 0 {
			c.Summary += fmt.Sprintf(" [undone by %d]", c.UndoneBy)
		}
		printRow(table, fmt.Sprint(c.Change), formatTime(c.Time), c.Who, c.Via, c.Summary)
		for _, edit := range c.Edits {
			fmt.Fprintf(table, "\t\t\t\t  %s\n", printable(fmt.Sprintf("%s of %s: %s -> %s", edit.Field, edit.Of, cmp.Or(edit.Before, "none"), cmp.Or(edit.After, "none"))))
		}
	}
}

func printTree(table io.Writer, branches []*inspect.Branch) {
	fmt.Fprintln(table, "TOPIC\tCHILDREN\tRETAINED\tOLD NAMES\tDESCRIPTION")
	for _, b := range branches {
		var value string
		if r := b.Retained; r != nil {
			if value = formatPayload(r.PayloadView, 60); r.Cause != "" {
				value = "(" + r.Cause + ")"
			}
		}
		printRow(table, b.Topic, yesOrNo[b.Children], value, strings.Join(b.Former, ", "), b.Description)
	}
}

func printStatus(table io.Writer, s *control.Status, revision uint64) {
	printRow(table, "version", s.Version)
	printRow(table, "uptime", (time.Duration(s.UptimeSeconds) * time.Second).String())
	printRow(table, "clients", fmt.Sprintf("%d connected, %d sessions, %d subscriptions", s.Connected, s.Sessions, s.Subscriptions))
	printRow(table, "rules", fmt.Sprintf("%d, at revision %d", s.Rules, revision))
	printRow(table, "messages", fmt.Sprintf("%d queued, %d retained", s.Queued, s.Retained))
	printRow(table, "store", humanize.Bytes(uint64(s.StoreBytes))+" of messages, "+humanize.Bytes(uint64(s.DiskBytes))+" on disk"+map[bool]string{true: ", FULL"}[s.StoreFull])
	printRow(table, "matcher", s.Matcher.Text)
	for _, w := range s.Warnings {
		printRow(table, "WARNING", w.Text)
		printRow(table, "cure", w.Cure)
	}
	if s.StoreDamage != "" {
		printRow(table, "DAMAGED", s.StoreDamage+"; see 'vtmq drops', then stop the broker and run 'vtmq verify'")
	}
	if len(s.Samples) > 0 {
		last := s.Samples[len(s.Samples)-1]
		printRow(table, "a second", fmt.Sprintf("%.1f received, %.1f sent, %.1f dropped", last.Received, last.Sent, last.Dropped))
	}
}

func formatRate(a traffic.Activity) string {
	switch {
	case a.Once:
		return "once"
	case a.Rate > 0 && a.Rate < 1:
		return fmt.Sprintf("%.2g", a.Rate)
	}
	return fmt.Sprintf("%.1f", a.Rate)
}

func formatHealth(h traffic.Health) string {
	var parts []string
	add := func(count int, state string) {
		if count > 0 && h.Receivers > 1 {
			parts = append(parts, fmt.Sprintf("%d %s", count, state))
		} else if count > 0 {
			parts = append(parts, state)
		}
	}
	add(h.Offline, "offline")
	add(h.Failing, "failing ("+h.Trouble+")")
	add(h.Dropping, "dropping ("+h.DropReason+")")
	if h.Queued > 0 {
		parts = append(parts, fmt.Sprintf("%d queued", h.Queued))
	}
	return strings.Join(parts, ", ")
}

func printTraffic(table io.Writer, graph *traffic.Graph) {
	labels := map[string]string{}
	for _, node := range graph.Nodes {
		if labels[node.ID] = string(node.Kind) + " " + node.Label; node.Count > 1 {
			labels[node.ID] += fmt.Sprintf(" (%d)", node.Count)
		}
	}
	slices.SortStableFunc(graph.Edges, func(a, b *traffic.Edge) int { return cmp.Compare(b.Rate, a.Rate) })
	printList(table, graph.Edges, func(table io.Writer, edges []*traffic.Edge) {
		fmt.Fprintln(table, "A SECOND\tFROM\tTO\tBY\tAS\tRECEIVER")
		for _, e := range edges {
			printRow(table, formatRate(e.Activity), labels[e.From], labels[e.To], strings.TrimSpace(e.Kind+" "+e.Rule), e.As, formatHealth(e.Health))
		}
	}, "no traffic")
	if graph.LeftOut > 0 {
		fmt.Fprintf(table, "left out: the quietest pairs of publisher and topic (%d)\n", graph.LeftOut)
	}
}

func printCluster(table io.Writer, c *control.ClusterView) {
	fmt.Fprintln(table, "NODE\tSTATE\tCONNECTIONS\tBEHIND\tLAST HEARD\tVERSION")
	for _, n := range c.Nodes {
		if n.Heard.IsZero() {
			printRow(table, n.Name, string(n.State), "0", "-", "-", "-")
		} else {
			printRow(table, n.Name, string(n.State), strconv.Itoa(n.Connections), fmt.Sprint(n.Behind), formatTime(n.Heard), n.Version)
		}
	}
	up := len(c.Nodes) - c.Count(control.NodeDown) - c.Count(control.NodeRemoving)
	health := "unavailable: nothing can be stored or changed here"
	if c.Healthy {
		health = "healthy"
	} else if c.Available {
		health = "degraded"
	}
	fmt.Fprintf(table, "%d of %d nodes are up, as %s sees it; %s\n", up, max(c.Size, len(c.Nodes)), printable(c.Node), health)
}
