package catalogue

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vtmq/vtmq/storage"
)

var start = time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)

type memoryStore struct {
	topics map[string]storage.KnownTopic
	saves  int
}

func (s *memoryStore) SaveTopic(known storage.KnownTopic) storage.Ticket {
	s.topics[known.Topic] = known
	s.saves++
	return 0
}

func (s *memoryStore) DeleteTopic(name string) storage.Ticket {
	delete(s.topics, name)
	return 0
}

// everyRight is an Requester with no ACL and no forwards.
type everyRight struct{}

func (everyRight) May(string) bool            { return true }
func (everyRight) Names(name string) []string { return []string{name} }

// A fixture gives times as durations since start.
type fixture struct {
	*Catalogue
	t     *testing.T
	saved *memoryStore
}

func newFixture(t *testing.T, maxTopics, maxAutoTopics int) fixture {
	store := &memoryStore{topics: map[string]storage.KnownTopic{}}
	settings := Settings{Open: []string{"open/#"}, MaxTopics: maxTopics, MaxAutoTopics: maxAutoTopics}
	return fixture{New(store, settings), t, store}
}

func (r fixture) see(name, payload string, at time.Duration) (learned bool, again time.Duration) {
	return r.Observe([]string{name}, []byte(payload), start.Add(at))
}

func (r fixture) place(words string, at time.Duration) error {
	_, err := r.ChooseOrCreate(r.Analyze(words, nil), everyRight{}, start.Add(at))
	return err
}

func (r fixture) say(name string, d storage.Description) error {
	_, _, err := r.Describe([]string{name}, DescribeRequest{Topic: name, Description: d}, start)
	return err
}

func (r fixture) wantError(got, want error) {
	r.t.Helper()
	if !errors.Is(got, want) {
		r.t.Fatalf("got the error %v, want %v", got, want)
	}
}

// wantTopics checks both the catalogue and its store.
func (r fixture) wantTopics(want ...string) {
	r.t.Helper()
	var listed []string
	for _, view := range r.List() {
		listed = append(listed, view.Topic)
	}
	slices.Sort(listed)
	if stored := slices.Sorted(maps.Keys(r.saved.topics)); !slices.Equal(listed, want) || !slices.Equal(stored, want) {
		r.t.Fatalf("%q are listed and %q are stored, want %q", listed, stored, want)
	}
}

func TestSeenTopicGivesWayAfterTenUnusedMinutes(t *testing.T) {
	r := newFixture(t, 2, 2)
	r.see("busy", "", 0)
	r.see("idle", "", 0)
	r.see("busy", "", 9*time.Minute)
	r.see("new", "", 10*time.Minute)
	r.wantTopics("busy", "idle")
	r.see("new", "", 10*time.Minute+time.Second)
	r.wantTopics("busy", "new")
}

func TestSeenTopicGivesWayAtOnceToOneThatIsAskedFor(t *testing.T) {
	r := newFixture(t, 2, 2)
	r.see("a", "", 0)
	r.see("b", "", 0)
	r.wantError(r.say("described", storage.Description{}), nil)
	r.wantError(r.place("violin", 0), nil)
	r.wantError(r.place("walrus", 0), errFull)
	r.wantError(r.say("another", storage.Description{}), errFull)
	r.see("c", "", time.Hour)
	r.wantTopics("auto/violin", "described")

	r.see("c", "", 1000*time.Hour)
	r.see("d", "", 1000*time.Hour)
	r.wantTopics("c", "described")
}

func TestAutoTopicGivesWayAfterAnUnusedDay(t *testing.T) {
	r := newFixture(t, 10, 3)
	r.see("ordinary", "", 0)
	for _, word := range []string{"violin", "walrus", "copper"} {
		r.wantError(r.place(word, 0), nil)
	}
	r.wantError(r.say("auto/copper", storage.Description{}), nil)
	r.see("auto/violin", "", time.Hour)
	r.wantError(r.place("garden", 24*time.Hour), errFull)
	r.wantError(r.place("garden", 24*time.Hour+time.Second), nil)
	r.wantError(r.place("tunnel", 24*time.Hour+time.Second), errFull)
	r.wantTopics("auto/copper", "auto/garden", "auto/violin", "ordinary")
	if chosen, found := r.Choose(r.Analyze("walrus", nil), everyRight{}), r.TopicsFor("walrus"); chosen != "" || found != nil {
		t.Errorf("the topic that gave way is chosen as %q, and found as %q", chosen, found)
	}
}

func TestTopicInUseIsSavedOnceADay(t *testing.T) {
	r := newFixture(t, 10, 10)
	for hour := range time.Duration(26) {
		r.see("a", "text", hour*time.Hour)
	}
	if seen := r.saved.topics["a"].Seen; r.saved.saves != 2 || !seen.Equal(start.Add(25*time.Hour)) {
		t.Errorf("it was saved %d times, last as seen at %v", r.saved.saves, seen)
	}
}

func TestSamplingBacksOffUntilSomethingIsNew(t *testing.T) {
	r := newFixture(t, 10, 10)
	r.see("open/a", "violin", 0)
	var at time.Duration
	var gaps []time.Duration
	for range initialSamples + 7 {
		_, again := r.see("open/a", "violin", at)
		gaps, at = append(gaps, again), at+again
	}
	want := make([]time.Duration, initialSamples-1)
	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 60, 60} {
		want = append(want, seconds*time.Second)
	}
	if !slices.Equal(gaps, want) {
		t.Errorf("the gaps are %v, want %v", gaps, want)
	}

	if learned, again := r.see("open/a", "walrus", at-time.Second); learned || again != time.Second {
		t.Errorf("a second early: learned %t, again in %v", learned, again)
	}
	for _, word := range []string{"walrus", "copper"} {
		if learned, again := r.see("open/a", word, at); !learned || again != 0 {
			t.Errorf("%s on time: learned %t, again in %v", word, learned, again)
		}
	}
}

func TestWhatIsSampled(t *testing.T) {
	words := strings.Fields("violin walrus copper garden tunnel harbour meadow pepper saddle window")
	for name, want := range map[string]int{"open/a": maxSamples, "auto/a": maxSamples, "closed": 0, "auto/clients/d7": 0} {
		r := newFixture(t, 10, 10)
		for _, word := range words {
			r.see(name, word, 0)
		}
		if got := len(r.saved.topics[name].Samples); got != want {
			t.Errorf("%s has %d samples, want %d", name, got, want)
		}
	}
}

func TestIndexKeepsUpWithTopicsThatComeAndGo(t *testing.T) {
	r := newFixture(t, 1, 1)
	r.see("violin", "", 0)
	r.TopicsFor("violin")
	const flood = 3000
	for i := range time.Duration(flood) {
		r.see(fmt.Sprint("flood/", int(i)), "", (i+1)*time.Hour)
	}
	if waiting := len(r.all.stale); waiting > flood/2 {
		t.Errorf("%d changes wait for the index of a catalogue of one topic", waiting)
	}
	r.see("walrus", "", 2*flood*time.Hour)
	if got := slices.Concat(r.TopicsFor("violin"), r.TopicsFor("flood"), r.TopicsFor("walrus")); !slices.Equal(got, []string{"walrus"}) {
		t.Errorf("the index finds %q", got)
	}
}

func TestMergedTopicIsClosedIfEitherWas(t *testing.T) {
	forwarded := func(string) []string { return []string{"new", "old"} }
	for _, closed := range []string{"old", "new"} {
		var requests []DescribeRequest
		for _, name := range []string{"old", "new"} {
			requests = append(requests, DescribeRequest{Topic: name, Description: storage.Description{Open: new(name != closed)}})
		}
		t.Run(closed+" by a command", func(t *testing.T) {
			r := newFixture(t, 10, 10)
			for _, s := range requests {
				r.wantError(r.say(s.Topic, s.Description), nil)
			}
			for _, batch := range r.ApplyForwards([]string{"#"}, forwarded) {
				batch()
			}
			if r.wantTopics("new"); r.IsOpen(forwarded("")) {
				t.Error("it is open")
			}
		})
		t.Run(closed+" by the config", func(t *testing.T) {
			r := newFixture(t, 10, 10)
			r.SetConfig(requests, forwarded)
			if views := r.List(); len(views) != 1 || views[0].Open {
				t.Errorf("got %v, want one closed topic", views)
			}
		})
	}
}

func TestLongNamesAndSamplesMeetTheCapOnText(t *testing.T) {
	r := newFixture(t, 10_000, 10)
	name := func(i int) string { return fmt.Sprintf("open/%0500d", i) }
	for i := range 3000 {
		for _, word := range []string{"violin", "saddle"} {
			r.see(name(i), strings.Repeat(word+" garden ", 40), 0)
		}
	}
	if want := minText / len(name(0)); r.Len() != want || r.sampleBytes > minText || r.sampleBytes == 0 {
		t.Fatalf("%d topics with %d bytes of samples, want %d with at most %d", r.Len(), r.sampleBytes, want, minText)
	}
	for _, batch := range r.ApplyForwards([]string{"#"}, func(string) []string { return []string{"one"} }) {
		batch()
	}
	_, _, err := r.Describe([]string{"one"}, DescribeRequest{Topic: "one", Forget: true}, start)
	if err != nil || r.nameBytes != 0 || r.sampleBytes != 0 {
		t.Errorf("an empty catalogue counts %d and %d bytes, %v", r.nameBytes, r.sampleBytes, err)
	}
}
