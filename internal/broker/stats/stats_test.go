package stats

import (
	"maps"
	"strings"
	"testing"
	"time"

	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestOnlyTheValuesThatHaveChangedArePublished(t *testing.T) {
	published := map[string]string{}
	p := NewSysPublisher("1", func(name, value string) { published[name] = value })
	p.Publish(Snapshot{Rules: 1})
	st.Equal(t, "the version", published["$SYS/broker/version"], "vtmq version 1")
	clear(published)
	p.Publish(Snapshot{Rules: 2})
	maps.DeleteFunc(published, func(name, _ string) bool { return strings.Contains(name, "/heap/") })
	st.Equal(t, "the second time", published, map[string]string{"$SYS/broker/rules/count": "2"})
}

func TestSamplesAreRatesOfTheLastQuarterOfAnHour(t *testing.T) {
	var s Samples
	for i := range int64(2 * keptSamples) {
		s.Add(Snapshot{Uptime: time.Duration(i) * SampleEvery, Received: Counts{Publishes: 10 * i}})
	}
	st.Equal(t, "samples", len(s.Recent()), 450)
	st.Equal(t, "received a second", s.Recent()[0].Received, 5)
}
