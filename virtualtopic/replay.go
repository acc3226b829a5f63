package virtualtopic

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// Everything is the start of a replay that begins with the oldest recorded message.
const Everything = "all"

// A Span is the times from Start on and before End, in Unix nanoseconds.
type Span struct{ Start, End int64 }

// ParseSpan reads a start and an end, which is empty if there is none. Durations count back from now.
func ParseSpan(start, end string, now time.Time) (span Span, err error) {
	if span.End = math.MaxInt64; start != Everything {
		span.Start, err = parseTime(start, now)
	}
	if err == nil && end != "" {
		if span.End, err = parseTime(end, now); err == nil && span.End <= span.Start {
			err = fmt.Errorf("the end %s is not after the start %s", end, start)
		}
	}
	return span, err
}

func parseTime(text string, now time.Time) (int64, error) {
	at, err := time.Parse(time.RFC3339, text)
	if ago, notDuration := message.ParseDuration(text); notDuration == nil {
		at = now.Add(-ago)
	} else if text == "now" {
		at = now
	} else if err != nil {
		return 0, fmt.Errorf("%q is neither a duration ago, such as 2h or 7d, nor a time, such as 2026-01-31T08:00:00Z", message.Clip(text))
	}
	return max(int64(at.Sub(time.Unix(0, 0))), 0), nil // Sub stops at the most that fits
}

// A ReplayName is a filter or name under Replay, in its parts. A tenant's has the tenant's prefix before Replay.
type ReplayName struct {
	// Prefix is all up to the slash after Span, with that.
	Prefix, Span string
	// Inner is the broker's name for what follows.
	Inner string
}

// SplitReplay reports whether a filter or name is under Replay.
func SplitReplay(name string) (_ ReplayName, ok bool) {
	if !strings.HasPrefix(name, "$") {
		return ReplayName{}, false
	}
	tenant, local := topic.SplitTenant(name)
	root, rest, _ := strings.Cut(local, "/")
	if root != Replay {
		return ReplayName{}, false
	}
	span, inner, _ := strings.Cut(rest, "/")
	return ReplayName{name[:len(name)-len(inner)], span, TenantName(tenant, inner)}, true
}

// IsReplay reports whether a subscription is to recorded messages.
func IsReplay(sub message.Subscription) bool {
	_, ok := SplitReplay(sub.Filter)
	return ok
}

// WithoutReplay is the name that a client needs the right to for a filter or name, which may be under Replay.
func WithoutReplay(name string) string {
	if r, ok := SplitReplay(name); ok && r.Inner != "" {
		return r.Inner
	}
	return name
}

// NameFor is the name under which the replay delivers one that Inner matches.
func (r ReplayName) NameFor(name string) string {
	return r.Prefix + nameIn(topic.TenantOf(r.Prefix), name)
}

// Parse checks the filter of a subscription, and returns its span.
func (r ReplayName) Parse(now time.Time) (Span, error) {
	start, end, hasEnd := strings.Cut(r.Span, "..")
	if r.Inner == "" || hasEnd && end == "" {
		return Span{}, errors.New("a replay is written " + Replay + "/<start>/<filter> or " + Replay + "/<start>..<end>/<filter>")
	}
	return ParseSpan(start, end, now)
}

// checkNotReplay is apart from Compile, so that an older store which has such a rule still opens.
func (s Spec) checkNotReplay() error {
	for _, text := range append([]string{s.From, s.Topic, s.As}, s.To...) {
		if _, ok := SplitReplay(text); ok {
			return errors.New(Replay + " is reserved and cannot be used here")
		}
	}
	return nil
}

// SoleSubscriber is a client with one subscription that no Subscriptions hold. Its condition must have been checked.
func SoleSubscriber(c Client, sub message.Subscription) Subscriber {
	var only Subscriptions
	only.Add(c, sub)
	return only.Subscriber(c, []message.Subscription{sub})
}

// WithoutSubscribeRules is the topic as it would be if no subscribe rule offered it to c.
func (t Topic) WithoutSubscribeRules(c Client) Topic {
	for _, o := range t.offers(c) {
		t = t.Without(o.rule)
	}
	return t
}
