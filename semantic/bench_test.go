package semantic

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// A fleet makes up topics that share words as real ones do: a few words are in most of them,
// and most words are in a few.
type fleet struct {
	random *rand.Rand
	zipf   *rand.Zipf
	words  []string
}

var fleetQuantities = strings.Fields("temperature humidity pressure voltage power flow level speed motion vibration")

func newFleet() *fleet {
	f := &fleet{random: rand.New(rand.NewPCG(7, 8)), words: make([]string, 20_000)}
	f.zipf = rand.NewZipf(f.random, 1.1, 4, uint64(len(f.words)-1))
	for i := range f.words {
		for range 2 + f.random.IntN(3) {
			f.words[i] += string([]byte{"bcdfghklmnprstvw"[f.random.IntN(16)], "aeiou"[f.random.IntN(5)]})
		}
	}
	return f
}

func (f *fleet) word() string { return f.words[f.zipf.Uint64()] }

// topic returns a topic and a message for it. Each has a sample, and every third a description.
func (f *fleet) topic(i int) (Topic, string) {
	site, machine, quantity := f.word(), f.word(), fleetQuantities[f.random.IntN(len(fleetQuantities))]
	payload := fmt.Sprintf(`{"site":%q,%q:{%q:21.5,%q:3}`, site, machine, quantity, f.word())
	for n, extra := range []string{`,"battery":90`, `,"rssi":-60`, `,"status":"ok"`} {
		if f.random.IntN(10) < 8-2*n {
			payload += extra
		}
	}
	payload += `,"ts":1}`
	topic := Topic{Name: fmt.Sprintf("plant/%s/%s%d/%s", site, machine, i, quantity), Samples: []string{message(payload).Sample()}}
	if i%3 == 0 {
		topic.Description = fmt.Sprintf("The %s of the %s %s, measured near the %s in the %s %s", quantity, f.word(), machine, f.word(), f.word(), site)
	}
	return topic, payload
}

func heapMB() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}

// each times step on its own, to report the median and the 99th percentile.
func each(b *testing.B, step func(i int)) {
	var times []time.Duration
	for b.Loop() {
		start := time.Now()
		step(len(times))
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2].Microseconds()), "median-µs")
	b.ReportMetric(float64(times[len(times)*99/100].Microseconds()), "p99-µs")
}

func Benchmark100kTopics(b *testing.B) {
	f := newFleet()
	var topics []Topic
	var payloads []string
	before := heapMB()
	index := NewIndex(plain)
	for i := range 100_000 {
		topic, payload := f.topic(i)
		index.Put(topic)
		if i%100 == 0 {
			topics, payloads = append(topics, topic), append(payloads, payload)
		}
	}
	size := heapMB() - before

	b.Run("Choose", func(b *testing.B) {
		each(b, func(i int) { index.Choose(message(payloads[i%len(payloads)]), nil, 0) })
		b.ReportMetric(size, "index-MB")
	})
	b.Run("ChooseFewAllowed", func(b *testing.B) {
		allowed := func(name string) bool { return name == topics[0].Name || name == topics[1].Name }
		each(b, func(i int) { index.Choose(message(payloads[i%len(payloads)]), allowed, 0) })
	})
	b.Run("Fitting", func(b *testing.B) {
		each(b, func(i int) { index.Fitting(phrase(f.word()+" "+fleetQuantities[i%len(fleetQuantities)]), 1000) })
	})
	b.Run("Replace", func(b *testing.B) {
		each(b, func(i int) { index.Put(topics[i%len(topics)]) })
	})
}

func Benchmark10k(b *testing.B) {
	f := newFleet()
	phrases, peers := NewPhrases(plain), NewPeers()
	for i := range 10_000 {
		_, payload := f.topic(i)
		phrases.Add(fmt.Sprint(i), phrase(f.word()+" "+fleetQuantities[i%len(fleetQuantities)]))
		peers.Put(fmt.Sprint(i), message(payload))
	}
	b.Run("Phrases", func(b *testing.B) {
		each(b, func(i int) { topic, _ := f.topic(i); phrases.Fitting(topic) })
	})
	b.Run("Peers", func(b *testing.B) {
		each(b, func(i int) { _, payload := f.topic(i); peers.Like(message(payload), 100) })
	})
}

func BenchmarkText(b *testing.B) {
	for name, payload := range map[string][]byte{
		"small": []byte(`{"deviceId":"a7","temperature":21.5,"battery":90}`),
		"16MB":  []byte(`[` + strings.Repeat(`{"wind":1,"at":2},`, 16<<20/18)),
	} {
		b.Run(name, func(b *testing.B) { each(b, func(int) { plain.Text("", payload) }) })
	}
}

func Benchmark100kRenamedTopics(b *testing.B) {
	f := newFleet()
	var payloads []string
	before := heapMB()
	index := NewIndex(plain)
	for i := range 100_000 {
		topic, payload := f.topic(i)
		index.Put(renamed(topic, "works"+strings.TrimPrefix(topic.Name, "plant")))
		if i%100 == 0 {
			payloads = append(payloads, payload)
		}
	}
	size := heapMB() - before
	each(b, func(i int) { index.Choose(message(payloads[i%len(payloads)]), nil, 0) })
	b.ReportMetric(size, "index-MB")
}

// Benchmark100kEmbeddedTopics gives each passage a random vector, so it leaves out the time that a model takes.
func Benchmark100kEmbeddedTopics(b *testing.B) {
	f := newFleet()
	var texts []Text
	before, index, known := heapMB(), NewIndex(plain), map[string]*Vector{}
	source := func(passage string) *Vector {
		if known[passage] == nil {
			known[passage], _ = randomVector(f.random, make([]float32, 384), 1)
		}
		return known[passage]
	}
	for i := range 100_000 {
		topic, payload := f.topic(i)
		topic.Vectors = plain.EmbedTopic(topic, source)
		if index.Put(topic); i%100 == 0 {
			texts = append(texts, message(payload).Embedded(source))
		}
	}
	size := heapMB() - before
	b.Run("Choose", func(b *testing.B) {
		each(b, func(i int) { index.Choose(texts[i%len(texts)], nil, 0) })
		b.ReportMetric(size, "index-MB")
		b.ReportMetric(float64(len(known)), "vectors")
	})
	b.Run("Fitting", func(b *testing.B) {
		each(b, func(i int) {
			index.Fitting(phrase(f.word()+" "+fleetQuantities[i%len(fleetQuantities)]).EmbeddedPhrase(source), 1000)
		})
	})
}
