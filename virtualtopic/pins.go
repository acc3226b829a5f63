package virtualtopic

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/message"
)

const (
	// maxPins bounds each of a forward's lists keep and moved.
	maxPins = 1000
	// UserPin starts a pin that is for a user name, and not for a client ID.
	UserPin = "user:"
)

// A pin is an operator's choice of a forward's old or new name for some clients.
type pin struct {
	clients selector
	reason  NameReason // PinnedOld or PinnedNew
}

// pinRanks is one more than the highest rank of a pin.
const pinRanks = 18

// rank is lower for the pin that wins: the more exact one, and then keep.
func (p pin) rank() int {
	rank := 2 * (3*p.clients.client.rank() + p.clients.user.rank())
	if p.reason == PinnedNew {
		rank++
	}
	return rank
}

func (r *Rule) parsePins() error {
	for _, list := range []struct {
		field  string
		texts  []string
		reason NameReason
	}{{"keep", r.Keep, PinnedOld}, {"moved", r.Moved, PinnedNew}} {
		if len(list.texts) > maxPins {
			return fmt.Errorf("%s can hold at most %d patterns; * in one matches any text", list.field, maxPins)
		}
		for _, text := range list.texts {
			clients := selector{client: parseGlob(text)}
			user, isUser := strings.CutPrefix(text, UserPin)
			switch {
			case user == "":
				return fmt.Errorf("%s %q: give a pattern of client IDs, or user:NAME", list.field, text)
			case list.reason == PinnedNew && slices.Contains(r.Keep, text):
				return fmt.Errorf("%q is in both keep and moved", text)
			case isUser:
				clients = selector{user: strings.Split(user, "*")}
			}
			r.pins = append(r.pins, pin{clients, list.reason})
		}
	}
	slices.SortFunc(r.pins, func(a, b pin) int { return a.rank() - b.rank() })
	return nil
}

// pinFor returns the pin of a forward that wins for c. A pin for users is never for a client without a user name.
func (r *Rule) pinFor(c Client) (pin, bool) {
	for _, p := range r.pins {
		if p.clients.picks(c) && (p.clients.user == nil || message.NamedUser(c.User) != "") {
			return p, true
		}
	}
	return pin{}, false
}

// Pin is PinnedOld or PinnedNew if the forward pins c, and otherwise empty.
func (r *Rule) Pin(c Client) NameReason {
	p, _ := r.pinFor(c)
	return p.reason
}

// SamePins reports whether two forwards pin the same patterns, in any order.
func (s Spec) SamePins(other Spec) bool {
	same := func(a, b []string) bool {
		return slices.Equal(slices.Compact(slices.Sorted(slices.Values(a))), slices.Compact(slices.Sorted(slices.Values(b))))
	}
	return same(s.Keep, other.Keep) && same(s.Moved, other.Moved)
}
