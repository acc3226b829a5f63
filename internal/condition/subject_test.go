package condition

import (
	"bytes"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
)

func expect(t *testing.T, s *Subject, c *Condition, topic string, want bool) {
	t.Helper()
	if holds, err := s.Test(c, topic); holds != want || err != nil {
		t.Errorf("%s on %s: got %v, %v, want %v", c, topic, holds, err, want)
	}
}

func TestEmptyRetainedPasses(t *testing.T) {
	var s Subject
	s.Begin(&message.Message{Retain: true}, "", "")
	for _, text := range []string{"false", "payload.temp > 30", "!retain"} {
		expect(t, &s, mustCompile(t, text), "a", true)
	}
}

// The message is spoiled after its first reading, so a second reading would show.
func TestReadsOnce(t *testing.T) {
	var s Subject
	m := sample(t, `{"a":1,"b":2}`)
	s.Begin(m, "", "")
	expect(t, &s, mustCompile(t, `payload.a == 1 && props.unit == "C" && now.Year() > 2020`), "a", true)

	m.Payload[0] = '!'
	m.Properties = bytes.ReplaceAll(m.Properties, []byte("json"), []byte("yaml"))
	s.state.now = 0
	expect(t, &s, mustCompile(t, `payload.b == 2 && content_type endsWith "json" && now.Unix() == 0`), "a", true)

	s.Begin(m, "", "")
	expect(t, &s, mustCompile(t, `content_type endsWith "yaml" && now.Unix() > 0`), "a", true)
	for _, text := range []string{"payload.a == 1", "payload.b == 2"} {
		if _, err := s.Test(mustCompile(t, text), "a"); err == nil {
			t.Errorf("%s: a payload that is not JSON was evaluated", text)
		}
		m.Payload[0] = '{'
	}
}

func TestReadsOnlyWhatIsNeeded(t *testing.T) {
	var s Subject
	s.Begin(sample(t, reading), "", "")
	if s.state != nil {
		t.Error("Begin allocated")
	}
	expect(t, &s, mustCompile(t, `text != "" || payload.on || props.a == "" || now.Hour() > 1`), "a", true)
	if e := s.state; e.document.Tokens != nil || e.properties.User != nil || e.now != 0 {
		t.Errorf("read more than it needed: %+v", e)
	}
}

func TestRemembersLastAnswer(t *testing.T) {
	var s Subject
	m := sample(t, "on")
	onText, onTopic := mustCompile(t, `text == "on"`), mustCompile(t, `topic == "a"`)
	s.Begin(m, "", "")
	expect(t, &s, onTopic, "a", true)
	expect(t, &s, onTopic, "b", false)
	expect(t, &s, onText, "a", true)
	m.Payload[0] = 'i'
	expect(t, &s, onText, "b", true)
	s.Begin(m, "", "")
	expect(t, &s, onText, "b", false)
}

func TestLetsGoOfLargeIndex(t *testing.T) {
	const many = 10_000
	var s Subject
	c := mustCompile(t, "payload[0] == 1")
	for _, payload := range []string{"[" + strings.Repeat("1,", many) + "1]", "[1]"} {
		s.Begin(sample(t, payload), "", "")
		expect(t, &s, c, "a", true)
	}
	if kept := cap(s.state.document.Tokens); kept > many {
		t.Errorf("kept %d tokens", kept)
	}
}

func TestSharedCondition(t *testing.T) {
	c := mustCompile(t, `payload % 2 == 0 && text matches "^[0-9]+$"`)
	var publishers sync.WaitGroup
	for range 4 {
		publishers.Go(func() {
			var s Subject
			for i := range 500 {
				s.Begin(&message.Message{Payload: []byte(strconv.Itoa(i))}, "", "")
				expect(t, &s, c, "a", i%2 == 0)
			}
		})
	}
	publishers.Wait()
}

const telemetry = `{"device":"line1-oven","ts":1767225600,"temp":31.5,"humidity":48,"ok":true,"unit":"C"}`

var workloads = []struct {
	name, condition, payload string
	allocations              float64
}{
	{"field", "payload.temp > 30", telemetry, 0},
	{"field and client", `payload.temp > 30 && client startsWith "line1-"`, telemetry, 0},
	{"client", `client startsWith "line1-"`, telemetry, 0},
	{"missing field", "payload.pressure > 30", telemetry, 1},
	{"not JSON", "payload.temp > 30", "on", 0},
	{"property", `props.unit == "C"`, telemetry, 10},
}

func TestAllocations(t *testing.T) {
	for _, w := range workloads {
		var s Subject
		c, m := mustCompile(t, w.condition), sample(t, w.payload)
		got := testing.AllocsPerRun(100, func() {
			s.Begin(m, "line1-oven", "ann")
			_, _ = s.Test(c, "a")
		})
		if got > w.allocations {
			t.Errorf("%s costs %v allocations, want at most %v", w.name, got, w.allocations)
		}
	}
}

func BenchmarkBeginAndTest(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			var s Subject
			c, m := mustCompile(b, w.condition), sample(b, w.payload)
			b.ReportAllocs()
			for b.Loop() {
				s.Begin(m, "line1-oven", "ann")
				_, _ = s.Test(c, "a")
			}
		})
	}
}

func BenchmarkRepeatedTest(b *testing.B) {
	var s Subject
	c := mustCompile(b, "payload.temp > 30")
	s.Begin(sample(b, telemetry), "line1-oven", "ann")
	for b.Loop() {
		_, _ = s.Test(c, "a")
	}
}

// BenchmarkCostliest shows what the bounds allow one test to take.
func BenchmarkCostliest(b *testing.B) {
	for _, w := range []struct{ name, condition, payload string }{
		{"pattern", `text matches "(a?){100}b"`, strings.Repeat("a", 2500)},
		{"array", "1 in payload", "[" + strings.Repeat("0,", 500_000) + "0]"},
		{"numbers", "1 in payload", "[" + strings.Repeat("5e-324,", 100_000) + "0]"},
		{"escapes", "1 in payload", "[" + strings.Repeat(`"\n",`, 200_000) + "0]"},
		{"case", "lower(text) == upper(text)", strings.Repeat("Éé", 250_000)},
	} {
		b.Run(w.name, func(b *testing.B) {
			var s Subject
			c, m := mustCompile(b, w.condition), sample(b, w.payload)
			for b.Loop() {
				s.Begin(m, "", "")
				_, _ = s.Test(c, "a")
			}
		})
	}
}
