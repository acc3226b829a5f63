package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

const (
	toCelsius   = `{celsius: (.t / 10)}`
	fromCelsius = `{t: (.celsius * 10 | round)}`
)

// A mapSite is a broker whose operator uses the CLI.
type mapSite struct {
	*h.Broker
	t *testing.T
	// env has the operator's login, if one is needed.
	env []string
}

// print runs a command that has to succeed.
func (s mapSite) print(args ...string) string {
	s.t.Helper()
	got := s.CLIWith(s.env, args...)
	wantExit(s.t, got, 0)
	return got.Stdout
}

func startMapSite(t *testing.T) mapSite {
	t.Helper()
	t.Parallel()
	return mapSite{Broker: h.Start(t, h.Options{}), t: t}
}

func (s mapSite) ask(args ...string) (reply struct {
	ID    string
	Rules []struct {
		ID                 string
		Messages, Failures int
	}
	Aside []struct{ Topic, Cause, Payload string }
	Drops []struct {
		Client, Topic, Cause string
		Count                int
	}
}) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(s.print(append(slices.Clip(args), "--json")...)), &reply); err != nil {
		s.t.Fatal(err)
	}
	return reply
}

// rule makes one, and returns its ID.
func (s mapSite) rule(args ...string) string {
	s.t.Helper()
	return s.ask(args...).ID
}

func (s mapSite) renameClimate(flags ...string) string {
	s.t.Helper()
	return s.rule(append([]string{"forward", "old/{id}/temp", "plant/{id}/climate"}, flags...)...)
}

func (s mapSite) subscriber(filters ...string) *h.Client {
	return s.Connect(h.Login{}).Subscribe(1, filters...)
}

// wantAside takes each message as "topic payload".
func (s mapSite) wantAside(id string, want ...string) {
	s.t.Helper()
	var got []string
	for _, m := range s.ask("aside", id).Aside {
		got = append(got, m.Topic+" "+m.Payload)
	}
	h.EqualSlices(s.t, "set aside by "+id, got, want)
}

// wantDrop looks for one of a reason whose "client topic count cause" has all of parts.
func (s mapSite) wantDrop(reason string, parts ...string) {
	s.t.Helper()
	var lines []string
	for _, d := range s.ask("drops", "--reason", reason).Drops {
		line := fmt.Sprint(d.Client, " ", d.Topic, " ", d.Count, " ", d.Cause)
		if lines = append(lines, line); !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			return
		}
	}
	s.t.Fatalf("no drop of %s has %q: %q", reason, parts, lines)
}
