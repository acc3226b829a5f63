package harness

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Equal fails the test, and lets it go on, unless got is want.
func Equal[V comparable](t testing.TB, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// EqualSlices is Equal for slices. It shows where they first differ.
func EqualSlices[V comparable](t testing.TB, what string, got, want []V) {
	t.Helper()
	if slices.Equal(got, want) {
		return
	}
	i := 0
	for i < len(got) && i < len(want) && got[i] == want[i] {
		i++
	}
	t.Errorf("%s: from item %d, got %#v (%d in all), want %#v (%d in all)",
		what, i, got[i:min(i+8, len(got))], len(got), want[i:min(i+8, len(want))], len(want))
}

// Contains fails the test, and lets it go on, unless the text holds every part.
func Contains(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s: %q lacks %q", what, text, part)
		}
	}
}

// Numbered makes messages like m whose payloads are from, from+1 and so on, short of to. The
// payload of m follows each number, as padding.
func Numbered(m Message, from, to int) []Message {
	messages := make([]Message, to-from)
	for i := range messages {
		messages[i] = m
		messages[i].Payload = fmt.Sprint(from+i, " ", m.Payload)
	}
	return messages
}

// Number reads the number of a Numbered message, or gives -1.
func (m Message) Number() int {
	digits, _, _ := strings.Cut(m.Payload, " ")
	n, err := strconv.Atoi(digits)
	if err != nil {
		return -1
	}
	return n
}

// WantNumbers requires that the next messages are numbered from, from+1 and so on, short of to.
func (c *Client) WantNumbers(from, to int) {
	c.t.Helper()
	for n := from; n < to; n++ {
		if p := c.Receive(); p.Number() != n {
			c.t.Fatalf("got %v, want number %d", p, n)
		}
	}
}

// Elapse returns once the broker's own clock has moved on by so many seconds. It waits for a
// delayed will, so that timers which were set earlier and are shorter have had their turn.
func (b *Broker) Elapse(seconds int) {
	b.t.Helper()
	watcher := b.Connect(Login{})
	name := "$timer/" + watcher.Connack.Props.Text(AssignedClientID)
	watcher.Subscribe(1, name)
	will := &Message{Topic: name, QoS: 1, Props: Props{WillDelay.Int(seconds)}}
	b.Connect(Login{ID: name, Will: will, Props: Props{SessionExpiry.Int(seconds)}}).Drop()
	watcher.Receive()
	watcher.Disconnect()
}
