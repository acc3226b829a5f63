package message

import (
	"fmt"
	"strings"
	"testing"
)

func TestDropsStayBoundedAndKeepTheLatestOfEachReason(t *testing.T) {
	var d Drops
	d.Add(DropExpired, "rare", strings.Repeat("t", 10*maxDropText), 2)
	d.Add(DropOffline, "none", "t", 0)
	const flood = 3 * keptDrops
	for i := range flood {
		d.Add(DropFiltered, "flood", fmt.Sprint(i), 1)
		d.Add(DropFiltered, "steady", "t", 1)
	}

	counts := map[string]int64{}
	for _, dropped := range d.Recent() {
		counts[dropped.Reason+" "+dropped.Client+" "+dropped.Topic] = dropped.Count
	}
	if len(counts) != keptDrops+1 || len(d.byReason[DropFiltered].byKey) != keptDrops {
		t.Errorf("%d drops are remembered, want %d", len(counts), keptDrops+1)
	}
	for key, want := range map[string]int64{
		"expired rare " + strings.Repeat("t", maxDropText): 2,
		"filtered steady t":                    flood,
		fmt.Sprint("filtered flood ", flood-1): 1,
		"filtered flood 0":                     0,
	} {
		if counts[key] != want {
			t.Errorf("%.40s: got %d, want %d", key, counts[key], want)
		}
	}
	if got := d.Total(DropFiltered); got != 2*flood {
		t.Errorf("the total is %d, want %d", got, 2*flood)
	}
}

func TestARepeatedDropAllocatesNothing(t *testing.T) {
	var d Drops
	if n := testing.AllocsPerRun(100, func() { d.Add(DropFiltered, "client", "topic", 1) }); n != 0 {
		t.Errorf("got %v allocations", n)
	}
}

type payloadSampler []byte

func (p payloadSampler) Sample(longest int) *Sample {
	return NewSample("client", "", "topic", "", &Message{Payload: p}, longest)
}

func TestSamplesKeepLongPayloadsOnlyWhileThereIsRoom(t *testing.T) {
	var d Drops
	payload := []byte(strings.Repeat("x", maxSampled))
	for i := range 100 {
		d.Record(Loss{Reason: DropFiltered, Topic: fmt.Sprint(i), Sampler: payloadSampler(payload)})
	}
	d.Record(Loss{Reason: DropOffline, Sampler: payloadSampler(append(payload, 'x'))})
	whole := 0
	for _, dropped := range d.Recent() {
		if m := dropped.Message; m.Cut && len(m.Payload) != maxShown || !m.Cut && string(m.WholePayload()) != string(payload) {
			t.Errorf("%s has %d of its %d bytes", dropped.ID, len(m.WholePayload()), m.Size)
		} else if !m.Cut {
			whole++
		}
	}
	if want := maxSampledInAll / maxSampled; whole != want {
		t.Errorf("%d payloads are whole, want %d", whole, want)
	}
}

func TestEveryDropHasAName(t *testing.T) {
	for reason := range DropReasons {
		if reason.String() == "" {
			t.Errorf("reason %d has none", reason)
		}
	}
}
