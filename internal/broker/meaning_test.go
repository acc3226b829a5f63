package broker_test

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A slowModel knows that "downpour" means "rain", and nothing else. It records what it reads, and can be stopped.
type slowModel struct {
	id string

	mu            sync.Mutex
	read          []string
	running, most int
	gate          chan struct{} // nil if it is not stopped
}

func (m *slowModel) ID() string { return m.id }

func (m *slowModel) Embed(text string) []float32 {
	m.mu.Lock()
	m.read, m.running = append(m.read, text), m.running+1
	m.most = max(m.most, m.running)
	gate := m.gate
	m.mu.Unlock()
	if gate != nil {
		<-gate
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.running--

	// The encoder measures a model on triples of related passages, which are the first that it reads.
	const probes = 16
	if position := slices.Index(m.read, text); position < 3*probes {
		return vectorOf(fmt.Sprint("probe", position/3), text)
	}
	return vectorOf(strings.Fields(strings.ReplaceAll(text, "downpour", "rain"))...)
}

func vectorOf(words ...string) []float32 {
	vector := make([]float32, 384)
	for _, word := range words {
		hash := fnv.New64a()
		hash.Write([]byte(word))
		random := rand.New(rand.NewPCG(hash.Sum64(), 0))
		for i := range vector {
			vector[i] += float32(random.NormFloat64())
		}
	}
	var squares float64
	for _, value := range vector {
		squares += float64(value * value)
	}
	for i := range vector {
		vector[i] /= float32(math.Sqrt(squares))
	}
	return vector
}

// stop makes every inference wait until the result is called.
func (m *slowModel) stop(t *testing.T) (resume func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	gate := make(chan struct{})
	m.gate, resume = gate, sync.OnceFunc(func() { close(gate) })
	t.Cleanup(resume)
	return resume
}

func (m *slowModel) count(part string) (passages, running, most int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, text := range m.read {
		if strings.Contains(text, part) {
			passages++
		}
	}
	return passages, m.running, m.most
}

func (m *slowModel) times(part string) int {
	passages, _, _ := m.count(part)
	return passages
}

func startWithModel(t testing.TB, dir string, model *slowModel) *brokertest.Broker {
	return brokertest.StartWith(t, dir, func(o *broker.Options) {
		o.Meaning.MaxTopics, o.Meaning.MaxAutoTopics, o.Meaning.MaxPhrases = 1000, 500, 10
		if model != nil {
			o.Embedder = model
		}
	})
}

func describe(t testing.TB, b *brokertest.Broker, request catalogue.DescribeRequest) {
	t.Helper()
	_, _, err := b.Admin.Describe(brokertest.Operator, request)
	st.Must(t, err)
}

func open(t testing.TB, b *brokertest.Broker, names ...string) {
	t.Helper()
	for _, name := range names {
		describe(t, b, catalogue.DescribeRequest{Topic: name, Description: storage.Description{Open: new(true)}})
	}
}

func TestAFloodByMeaningSlowsOnlyItsPublishersAndKeepsTheirOrder(t *testing.T) {
	t.Parallel()
	model := &slowModel{id: "a"}
	b := startWithModel(t, t.TempDir(), model)
	open(t, b, "rain", "meter/voltage")
	all, steady := b.Connect("all").Listen("rain", 0), b.Connect("steady")
	others := b.Connect("others").Listen("meter/#", 0).Listen("$find/pump/#", 0)
	steady.Send("$auto", `{"voltage":230}`, 0)
	leaving := b.ConnectWith(broker.ConnectRequest{ClientID: "leaving", Will: &message.Will{Topic: "$auto", Payload: []byte("voltage")}}, new(brokertest.Link))

	resume := model.stop(t)
	limit, each := max(1, runtime.GOMAXPROCS(0)/2), 5
	payload := func(publisher, n int) string {
		return fmt.Sprintf("rain %c %c %c", 'a'+publisher/26, 'a'+publisher%26, 'a'+n)
	}
	var flood sync.WaitGroup
	for i := range limit + 3 {
		c := b.Connect(fmt.Sprint("flood", i))
		flood.Go(func() {
			for n := range each {
				c.Send("$auto", payload(i, n), 0)
			}
		})
	}
	st.Eventually(t, "the model is busy", func() bool { _, running, _ := model.count(""); return running == limit })

	// With the model at a standstill, all of this must finish.
	steady.Send("$auto", `{"voltage":231.5}`, 0)
	steady.Retain("cellar/pump", "on")
	b.Make(brokertest.Forward("old", "meter/old"))
	b.Connect("late").Listen("old", 0).Send("old", "x", 0)
	leaving.Close(broker.Disconnect{})
	others.Link.Await(t, `meter/voltage {"voltage":230}`, `meter/voltage {"voltage":231.5}`, "$find/pump/cellar/pump on", "meter/old x", "meter/voltage voltage")
	st.Equal(t, "messages of the flood so far", len(all.Link.Messages()), 0)

	resume()
	flood.Wait()
	for i := range limit + 3 {
		var want []string
		for n := range each {
			want = append(want, "rain "+payload(i, n))
		}
		st.Equal(t, "one publisher's messages", slices.DeleteFunc(all.Link.Messages(), func(got string) bool { return !slices.Contains(want, got) }), want)
	}
	_, _, most := model.count("")
	st.Equal(t, "inferences at once", most, limit)
}

func TestOneShapeCostsOneInferenceAndFollowsChanges(t *testing.T) {
	t.Parallel()
	model := &slowModel{id: "a"}
	b := startWithModel(t, t.TempDir(), model)
	open(t, b, "rain/gauge")
	all := b.Connect("all").Listen("#", 0)
	for i := range 3 {
		b.Connect(fmt.Sprint("device", i)).Send("$auto", fmt.Sprintf(`{"rain_gauge":1,"total":%d}`, i), 0)
	}
	c := b.Connect("device")
	c.Send("$auto", `{"rain_gauge":1,"total":3}`, 0)
	describe(t, b, catalogue.DescribeRequest{Topic: "rain/gauge", Description: storage.Description{Open: new(false)}})
	st.Equal(t, "inferences", model.times("total"), 1)
	c.Send("$auto", `{"rain_gauge":1,"total":4}`, 0)
	open(t, b, "rain/gauge")
	c.Send("$auto", `{"rain_gauge":1,"total":5}`, 0)
	all.Link.Await(t, `rain/gauge {"rain_gauge":1,"total":0}`, `rain/gauge {"rain_gauge":1,"total":1}`, `rain/gauge {"rain_gauge":1,"total":2}`, `rain/gauge {"rain_gauge":1,"total":3}`, `auto/rain-gauge-total {"rain_gauge":1,"total":4}`, `rain/gauge {"rain_gauge":1,"total":5}`)
}

func TestVectorsAreStoredAndMadeAgainForAnotherModel(t *testing.T) {
	t.Parallel()
	dir, first := t.TempDir(), &slowModel{id: "a"}
	stored := func(b *brokertest.Broker) (ids []storage.VectorID) {
		b.Stop()
		store, closeStore := brokertest.OpenStore(t, dir)
		defer closeStore()
		st.Must(t, store.ReadVectors(func(id storage.VectorID, _ []byte) { ids = append(ids, id) }))
		return ids
	}
	wantRouted := func(b *brokertest.Broker) {
		t.Helper()
		chosen, _ := b.Inspect.Find(virtualtopic.Client{ID: "x"}, "", "downpour")
		st.Equal(t, "the topic", chosen, "rain")
	}
	b := startWithModel(t, dir, first)
	open(t, b, "rain")
	c := b.Connect("c")
	c.Send("closed/topic", "x", 0)
	c.Send("$auto", "downpour", 0)
	st.Equal(t, "inferences for a closed topic", first.times("closed"), 0)
	before := stored(b)
	st.Equal(t, "stored vectors", len(before), 1)

	same := &slowModel{id: "a"}
	b = startWithModel(t, dir, same)
	wantRouted(b)
	st.Equal(t, "inferences for the topic after a restart", slices.Contains(same.read, "rain"), false)
	b.Stop()

	other := &slowModel{id: "b"}
	resume := other.stop(t)
	b = startWithModel(t, dir, other)
	b.Connect("late").Listen("plain", 0).Send("plain", "x", 0)
	resume()
	wantRouted(b)
	after := stored(b)
	st.Equal(t, "the first model's vector is left", slices.Contains(after, before[0]), false)
	st.Equal(t, "there are new vectors", len(after) > 0, true)

	st.Equal(t, "vectors without a model", len(stored(startWithModel(t, dir, nil))), 0)
}

func TestPhrasesAndMatchesGainFromTheModel(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	b := startWithModel(t, dir, &slowModel{id: "a"})
	sensor := b.Connect("sensor")
	sensor.Retain("garden/rain", "1")
	finder := b.Connect("finder").Listen("$find/downpour/#", 0)
	finder.Link.Await(t, "$find/downpour/garden/rain 1")

	// A new topic is found in the background.
	st.Eventually(t, "a new topic is found", func() bool {
		sensor.Send("roof/rain/gauge", "", 0)
		return len(finder.Link.Messages()) > 1
	})

	waiting := b.Connect("waiting").Listen("$match", 0)
	waiting.Send("$match", "rain", 0)
	sensor.Send("$match", "downpour", 0)
	waiting.Link.Await(t, "$match downpour")

	b.Stop()
	same := &slowModel{id: "a"}
	b = startWithModel(t, dir, same)
	same.stop(t)
	finder = b.Connect("finder")
	b.Connect("sensor").Send("garden/rain", "2", 0)
	finder.Link.Await(t, "$find/downpour/garden/rain 2")
}

// BenchmarkCachedShape is a whole publish to $auto, with new readings in a shape that the publisher has sent before.
func BenchmarkCachedShape(b *testing.B) {
	server := startWithModel(b, b.TempDir(), &slowModel{id: "a"})
	open(b, server, "sensors/temperature", "sensors/humidity")
	server.ConnectWith(broker.ConnectRequest{ClientID: "reader"}, &brokertest.Link{Forgets: true}).Listen("sensors/#", 0)
	c := server.Connect("device")
	var messages []*message.Publish
	for i := range 100 {
		payload := fmt.Appendf(nil, `{"temperature":%d.5,"battery":%d,"at":"%s"}`, i, 100-i, time.Unix(int64(i), 0).UTC().Format(time.RFC3339))
		messages = append(messages, &message.Publish{Name: []byte("$auto"), Message: message.Message{Payload: payload}})
	}
	c.Send("$auto", string(messages[0].Payload), 0)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if receipt, err := c.Publish(messages[i%len(messages)]); err != nil || receipt.Code != message.Success {
			b.Fatal(receipt, err)
		}
	}
}
