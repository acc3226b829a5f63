package routing

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// This file keeps the latest messages of the topics that somebody is looking at. The plans of such a topic
// observe every message, so the others cost nothing more.

const (
	// watchFor is how long a topic is watched after the last question about it.
	watchFor   = 15 * time.Second
	maxWatches = 100
	maxWatched = 50
)

// A Watched is a message on a topic, in the shape of its actual name.
type Watched struct {
	// Number rises by one with each message since the watch began.
	Number uint64    `json:"number"`
	Time   time.Time `json:"time"`
	Client string    `json:"client,omitempty"`
	// PublishedOn is set if the publisher used another name.
	PublishedOn string      `json:"published_on,omitempty"`
	QoS         message.QoS `json:"qos"`
	Retain      bool        `json:"retain,omitempty"`
	// Sampled is set for a recent message from before the watch. Others may have followed it.
	Sampled bool `json:"sampled,omitempty"`
	message.PayloadView
	// Cause is set in place of the payload if a program has made nothing of it.
	Cause string `json:"cause,omitempty"`
}

type watch struct {
	asked    time.Time
	count    uint64
	messages []Watched // oldest first
}

type watches struct {
	mu      sync.Mutex
	byTopic map[string]*watch
}

func (w *watch) isOver(now time.Time) bool { return now.Sub(w.asked) > watchFor }

func (w *watch) add(messages []Watched) {
	for _, m := range messages {
		w.count++
		m.Number = w.count
		w.messages = append(w.messages, m)
	}
	w.messages = w.messages[max(0, len(w.messages)-maxWatched):]
}

// Watch returns the latest messages of an actual topic, newest first, and keeps those that follow for a while.
func (r *Router) Watch(actual string) ([]Watched, error) {
	if messages, watched := r.watches.renew(actual); watched {
		return messages, nil
	}
	if err := r.watches.begin(actual, r.samplesOf(actual)); err != nil {
		return nil, err
	}
	r.TopicChanged(actual) // a new plan observes its first message
	messages, _ := r.watches.renew(actual)
	return messages, nil
}

func (all *watches) renew(actual string) (messages []Watched, watched bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(all.byTopic, func(_ string, w *watch) bool { return w.isOver(now) })
	w := all.byTopic[actual]
	if w == nil {
		return nil, false
	}
	w.asked, messages = now, append([]Watched{}, w.messages...)
	slices.Reverse(messages)
	return messages, true
}

func (all *watches) begin(actual string, samples []Watched) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byTopic[actual] != nil {
		return nil
	} else if len(all.byTopic) >= maxWatches {
		return message.Refuse(message.Rejected, "%d topics are being followed already; try again in %s", maxWatches, watchFor)
	} else if all.byTopic == nil {
		all.byTopic = map[string]*watch{}
	}
	w := &watch{asked: time.Now()}
	w.add(samples)
	all.byTopic[actual] = w
	return nil
}

// add reports whether the topic is watched.
func (all *watches) add(actual string, now time.Time, messages ...Watched) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	w := all.byTopic[actual]
	if w == nil || w.isOver(now) {
		return false
	}
	w.add(messages)
	return true
}

// samplesOf lists the recent messages that were published to a topic and would still reach it, oldest first.
func (r *Router) samplesOf(actual string) (samples []Watched) {
	names := r.Names(actual)
	for _, m := range r.RecentMessages() {
		if !slices.Contains(names, m.Topic) {
			continue
		}
		p := r.NewPlanner(m.Publisher)
		p.Begin(&m.Message)
		for _, t := range p.NewPlan(m.Name).Topics {
			if t.Actual() == actual {
				samples = append(samples, p.asWatched(&m.Message, t, Watched{Time: m.Time, PublishedOn: m.Name, Sampled: true})...)
			}
		}
		p.Close()
	}
	slices.SortStableFunc(samples, func(a, b Watched) int { return a.Time.Compare(b.Time) })
	return samples
}

// keepWatched gives the message with this payload to the watches of the plan's topics, and reports whether there are any.
func (p *Planner) keepWatched(pl *Plan, payload []byte, now time.Time) (watched bool) {
	for _, t := range pl.Topics {
		if pl.Refusal != nil || !p.router.watches.add(t.Actual(), now) {
			continue
		}
		shape := p.Message.Shape()
		if p.prepared != nil {
			isThis := func(r Republished) bool { return r.Plan == pl && bytes.Equal(r.Shape.Payload, payload) }
			if at := slices.IndexFunc(p.prepared.Messages, isThis); at >= 0 {
				shape = p.prepared.Messages[at].Shape
			}
		}
		watched = p.router.watches.add(t.Actual(), now, p.asWatched(shape.Message, t, Watched{Time: now, PublishedOn: pl.Name})...) || watched
	}
	return watched
}

// asWatched completes w for each payload that a message has on a topic. It maps the message apart from its
// delivery, so that looking sets nothing aside.
func (p *Planner) asWatched(m *message.Message, t virtualtopic.Topic, w Watched) (all []Watched) {
	if w.Client, w.QoS, w.Retain = p.Who.ID, m.QoS, m.Retain; p.Remote != "" {
		w.Client = RemoteLabel(p.Remote)
	}
	if w.PublishedOn == t.Actual() {
		w.PublishedOn = ""
	}
	apart := delivery.Message{Shared: p.router.shared}
	apart.SetSubject(m, p.Who)
	results := apart.Mapped(t.ShapeOf(t.Actual()))
	for _, shape := range results.Shapes {
		w.PayloadView = message.ViewPayload(shape.Payload)
		all = append(all, w)
	}
	if miss := cmp.Or(results.Misses...); len(all) == 0 && miss != nil {
		w.Cause = message.ClipDropText(miss.Cause)
		all = append(all, w)
	}
	return all
}
