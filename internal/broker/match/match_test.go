package match

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/virtualtopic"
)

var analyzer = semantic.NewAnalyzer(nil)

// say returns the sorted IDs of the clients that a $match message meets.
func say(m *Peers, id, words string, at time.Duration) (met []string) {
	_, others := m.Record(virtualtopic.Client{ID: id}, &message.Message{}, analyzer.Text(words, nil), time.Time{}.Add(at))
	for _, other := range others {
		met = append(met, other.ID)
	}
	slices.Sort(met)
	return met
}

func TestMatchRemembersForTenMinutes(t *testing.T) {
	m := New()
	for _, step := range []struct {
		id   string
		at   time.Duration
		want []string
	}{
		{"ann", 0, nil},
		{"ben", time.Minute, []string{"ann"}},
		{"ann", 5 * time.Minute, []string{"ben"}},
		{"cat", 11 * time.Minute, []string{"ann", "ben"}},
		{"cat", 11*time.Minute + time.Second, []string{"ann"}},
		{"dan", time.Hour, nil},
	} {
		if got := say(m, step.id, "chess", step.at); !slices.Equal(got, step.want) {
			t.Errorf("%s at %v met %q, want %q", step.id, step.at, got, step.want)
		}
	}
	if ids, listed, indexed := len(m.byTenant[""].byID), m.byTenant[""].oldest.Len(), m.byTenant[""].words.Len(); ids != 1 || listed != 1 || indexed != 1 {
		t.Errorf("%d IDs, %d peers and %d texts are kept, want only the last", ids, listed, indexed)
	}
}

func TestMatchForgetsTheOldestPastItsCap(t *testing.T) {
	m := New()
	say(m, "oldest", "chess", 0)
	say(m, "next", "chess", 0)
	for i := range maxPeers - 2 {
		say(m, fmt.Sprint(i), "", 0)
	}
	if got := say(m, "last", "chess", 0); !slices.Equal(got, []string{"next"}) || len(m.byTenant[""].byID) != maxPeers {
		t.Errorf("met %q, with %d clients kept", got, len(m.byTenant[""].byID))
	}
}

func TestMatchCapsItsReceivers(t *testing.T) {
	m := New()
	for i := range maxMatches + 1 {
		say(m, fmt.Sprint(i), "chess", 0)
	}
	if got := len(say(m, "last", "chess", 0)); got != maxMatches {
		t.Errorf("met %d clients, want %d", got, maxMatches)
	}
}

func TestAClientGetsALastMessageOnceAndOnlyWhileItIsReachable(t *testing.T) {
	m := New()
	for i, step := range []struct {
		id        string
		reachable bool
		want      int
	}{{"ann", true, 0}, {"ben", false, 0}, {"ben", true, 1}, {"ben", true, 0}} {
		self, others := m.Record(virtualtopic.Client{ID: step.id}, &message.Message{}, analyzer.Text("chess", nil), time.Time{})
		if got := len(m.Exchange(self, others, map[string]bool{step.id: step.reachable})); got != step.want {
			t.Errorf("step %d: %s gets %d messages, want %d", i, step.id, got, step.want)
		}
	}
}
