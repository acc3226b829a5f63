package broker

import (
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/traffic"
)

// A directLink counts what a publisher says that it has sent to a subscriber.
type directLink struct {
	messages int64
	// recent are the latest reports, to tell the rate by.
	recent [4]directReport
}

type directReport struct {
	at       time.Time
	messages int64 // of the link, before it
}

func (l *directLink) add(messages int64) {
	// One report has a part for each topic.
	if now := time.Now(); now.Sub(l.recent[0].at) > time.Second/2 {
		copy(l.recent[1:], l.recent[:])
		l.recent[0] = directReport{now, l.messages}
	}
	l.messages += messages
}

// rate is over the last few reports, each of which covers about a second.
func (l *directLink) rate() float64 {
	const silence = 3 * time.Second
	first := l.recent[0]
	if time.Since(first.at) > silence {
		return 0
	}
	for _, earlier := range l.recent[1:] {
		if first.at.Sub(earlier.at) < silence {
			first = earlier
		}
	}
	return float64(max(l.messages-first.messages, 0)) / (l.recent[0].at.Sub(first.at) + time.Second).Seconds()
}

// directFlows draws the links that have carried messages.
func (b *Broker) directFlows() (flows []traffic.Flow) {
	d := &b.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	for from, s := range d.services {
		for to, link := range s.to {
			if time.Since(link.recent[0].at) < flowMemory {
				flows = append(flows, traffic.Flow{{
					From: traffic.Place{Kind: traffic.Publisher, Label: from}, To: traffic.Place{Kind: traffic.Subscriber, Label: to},
					Kind: "direct", Rate: link.rate(),
				}})
			}
		}
	}
	return flows
}

// A DirectView is a service as operators see it.
type DirectView struct {
	// Address is where it listens for peers, if it does.
	Address string `json:"address,omitempty"`
	Routes  int    `json:"routes"`
	// To and From are cut off at maxListed.
	To   []LinkView `json:"to"`
	From []LinkView `json:"from"`
}

// A LinkView is the other side of a direct link, and the messages that the publisher has reported on it.
type LinkView struct {
	Client   string `json:"client"`
	Messages int64  `json:"messages"`
}

// directView is nil for a client that is no service.
func (b *Broker) directView(clientID string) *DirectView {
	d := &b.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.services[clientID]
	if s == nil {
		return nil
	}
	views := func(links map[string]*directLink) []LinkView {
		views := make([]LinkView, 0, len(links))
		for id, link := range links {
			views = append(views, LinkView{id, link.messages})
		}
		slices.SortFunc(views, func(a, b LinkView) int { return strings.Compare(a.Client, b.Client) })
		return views[:min(len(views), maxListed)]
	}
	return &DirectView{Address: s.address, Routes: len(s.routes), To: views(s.to), From: views(s.from)}
}
