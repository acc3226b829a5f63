package directsvc

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/internal/traffic"
)

// A link counts what a publisher says that it has sent to a subscriber.
type link struct {
	messages int64
	// recent are the latest reports, to tell the rate by.
	recent [4]linkReport
}

type linkReport struct {
	at       time.Time
	messages int64 // of the link, before it
}

func (l *link) add(messages int64) {
	// One report has a part for each topic.
	if now := time.Now(); now.Sub(l.recent[0].at) > time.Second/2 {
		copy(l.recent[1:], l.recent[:])
		l.recent[0] = linkReport{now, l.messages}
	}
	l.messages += messages
}

// rate is over the last few reports, each of which covers about a second.
func (l *link) rate() float64 {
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

// Flows draws the links that have carried messages within some time.
func (d *Directory) Flows(within time.Duration) (flows []traffic.Flow) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for from, s := range d.services {
		for to, l := range s.to {
			if time.Since(l.recent[0].at) < within {
				flows = append(flows, traffic.Flow{{
					From: traffic.Place{Kind: traffic.Publisher, Label: from}, To: traffic.Place{Kind: traffic.Subscriber, Label: to},
					Kind: "direct", Rate: l.rate(),
				}})
			}
		}
	}
	return flows
}

// A View is a service as operators see it.
type View struct {
	// Address is where it listens for peers, if it does.
	Address string     `json:"address,omitempty"`
	Routes  int        `json:"routes"`
	To      []LinkView `json:"to"`
	From    []LinkView `json:"from"`
}

// A LinkView is the other side of a direct link, and the messages that the publisher has reported on it.
type LinkView struct {
	Client   string `json:"client"`
	Messages int64  `json:"messages"`
}

// View lists at most so many links each way. It is nil for a client that is no service.
func (d *Directory) View(clientID string, most int) *View {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.services[clientID]
	if s == nil {
		return nil
	}
	views := func(links map[string]*link) []LinkView {
		views := []LinkView{}
		for _, id := range page.First(slices.Collect(maps.Keys(links)), most) {
			views = append(views, LinkView{id, links[id].messages})
		}
		return views
	}
	return &View{Address: s.address, Routes: len(s.routes), To: views(s.to), From: views(s.from)}
}

// Links says which clients a publisher would reach directly by a plan, and how many messages it has sent each.
func (d *Directory) Links(clientID string, pl *routing.Plan) map[string]int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.services[clientID]
	if s == nil {
		return nil
	}
	direct, links := d.directPlanOf(pl, s.Source), map[string]int64{}
	for _, g := range direct.groups {
		direct.peers = append(direct.peers, g.members...)
	}
	for _, p := range direct.peers {
		links[p.service.ID] = cmp.Or(s.to[p.service.ID], &link{}).messages
	}
	return links
}
