package semantic

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/vtmq/vtmq/semantic/embedding"
	"github.com/vtmq/vtmq/semantic/embedding/embeddingtest"
	"github.com/vtmq/vtmq/semantic/ranker"
)

var (
	sourcesMu sync.Mutex
	sources   = map[string]VectorSource{}
)

// sourceOf skips the test if the model has not been fetched.
func sourceOf(t *testing.T, name string) VectorSource {
	model := embeddingtest.Open(t, name)
	sourcesMu.Lock()
	defer sourcesMu.Unlock()
	if sources[name] == nil {
		encoder := NewEncoder(model)
		var known sync.Map
		sources[name] = func(passage string) *Vector {
			once, _ := known.LoadOrStore(passage, sync.OnceValue(func() *Vector { return encoder.Encode(passage) }))
			return once.(func() *Vector)()
		}
	}
	return sources[name]
}

func embedded(source VectorSource, topics []Topic) []Topic {
	for i := range topics {
		topics[i].Vectors = plain.EmbedTopic(topics[i], source)
	}
	return topics
}

func TestChooseWithVectors(t *testing.T) {
	t.Parallel()
	source := sourceOf(t, embedding.DefaultModel)
	const none = ""
	for _, test := range []struct {
		topics []Topic
		want   map[string]string
	}{
		{named("home/bedroom/temperature"), map[string]string{"kitchen temperature": none, "厨房温度": none, "how warm is the bedroom": "home/bedroom/temperature"}},
		{named("home/bedroom/temperature", "home/kitchen/light", "home/attic/temperature"), map[string]string{
			"kitchen temperature": none, `{"temp":1}`: none, "the kitchen is too warm": none, "卧室温度很高": "home/bedroom/temperature",
		}},
		{named("alerts/leak", "sensors/temperature", "home/music"), map[string]string{
			"water on the floor": "alerts/leak", "the invoice is overdue": none, "who won the election": none,
		}},
		{named("home/bedroom/temperature", "mail/deliveries", "home/music"), map[string]string{
			"kitchen temperature": none, "厨房温度": none, "bedroom light": none, "bedroom window": none, "卧室窗户": none,
		}},
		{named("house/back_door", "mail/deliveries", "home/music"), map[string]string{"the front door is open": none, "前门开了": none}},
		{named("house/back_door", "house/rain"), map[string]string{"somebody is at the front door": none, "前门开了": none, "后门开了": "house/back_door"}},
		{named("room/1/smoke", "room/2/smoke"), map[string]string{"smoke in room 2": "room/2/smoke", "something is burning": none}},
		{named("sensors/temperature", "sensors/humidity"), map[string]string{
			`{"temp":21.5}`: "sensors/temperature", `{"rh":40}`: "sensors/humidity", `{"temp":1,"rh":2}`: none, `{"sensor":"door"}`: none,
			`{"pressure":1013}`: none, "the invoice is overdue": none, "42": none,
		}},
		{madeFrom(`{"rain":1,"battery":2,"rssi":3}`, "the printer is out of paper"), map[string]string{
			`{"snow":1,"battery":2,"rssi":3}`: none, "打印机没纸了": "auto/printer-paper", "my desk is broken": none,
		}},
	} {
		index := indexOf(plain, embedded(source, test.topics))
		for payload, want := range test.want {
			if got := index.Choose(message(payload).Embedded(source), nil, 2); got.Topic != want {
				t.Errorf("%s: got %+v, want %q", payload, got, want)
			}
		}
	}
}

func TestWordsRaiseAScoreButNeverLowerIt(t *testing.T) {
	source := func(string) *Vector { return newVector([]float32{1}, 1) }
	index, text := indexOf(plain, embedded(source, named("sea/tide"))), message("the moon").Embedded(source)
	for _, test := range []struct {
		words, vectors float32
		want           string
	}{{4, 0, "sea/tide"}, {-9, 2, "sea/tide"}, {4, -4, ""}} {
		index.SetRankers(Rankers{&ranker.Model{Bias: test.words}, &ranker.Model{Bias: test.vectors, Accept: 0.8}})
		if got := index.Choose(text, nil, 1); got.Topic != test.want {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestVectorsFindOnlyAllowedTopicsAndWordsServeForTheUnembedded(t *testing.T) {
	t.Parallel()
	source := sourceOf(t, embedding.DefaultModel)
	index, text := indexOf(plain, embedded(source, named("garden/rain", "garden/birds"))), message("外面下雨了").Embedded(source)
	if got := index.Choose(text, nil, 0).Topic; got != "garden/rain" {
		t.Errorf("chose %q", got)
	}
	got := index.Choose(text, func(name string) bool { return name != "garden/rain" }, 5)
	if got.Topic != "" || len(got.Candidates) != 1 {
		t.Errorf("with the topic refused, got %+v", got)
	}
	index.Put(Topic{Name: "garden/wind"})
	if got, want := index.Choose(message("wind").Embedded(source), nil, 5), index.Choose(message("wind"), nil, 5); !reflect.DeepEqual(got, want) || got.Topic == "" {
		t.Errorf("got %+v, want %+v", got, want)
	}
	index.Remove("garden/rain")
	if got := index.Choose(text, nil, 0).Topic; got != "" {
		t.Errorf("after a removal, chose %q", got)
	}
}

func TestAnEnglishModelLeavesChineseToTheWords(t *testing.T) {
	t.Parallel()
	source := sourceOf(t, "sentence-transformers/all-MiniLM-L6-v2")
	if source("下雨了") != nil || source("café closed") == nil {
		t.Error("want a vector for Latin letters only")
	}
}

func TestFitWithVectors(t *testing.T) {
	t.Parallel()
	source := sourceOf(t, embedding.DefaultModel)
	topics := embedded(source, named(
		"home/kitchen/humidity", "home/bedroom/temperature", "home/garden/humidity", "home/back_door", "weather/precipitation", "weather/wind",
		"家/门铃", "meter/power_consumption", "market/sell_orders", "line/3/vibration",
	))
	index, phrases := indexOf(plain, topics), NewPhrases(plain)
	wanted := map[string][]string{
		"rain": {"weather/precipitation"}, "doorbell": {"家/门铃"}, "花园湿度": {"home/garden/humidity"},
		"electricity usage": {"meter/power_consumption"}, "风": {"weather/wind"},
		"kitchen temperature": nil, "厨房温度": nil, "attic temperature": nil, "front door": nil, "前门": nil, "buy orders": nil, "line 4 vibration": nil,
	}
	for words, want := range wanted {
		text := phrase(words).EmbeddedPhrase(source)
		phrases.Add(words, text)
		var got []string
		for _, candidate := range index.Fitting(text, 10) {
			got = append(got, candidate.Topic)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%q fits %q, want %q", words, got, want)
		}
	}
	for _, topic := range topics {
		got := phrases.Fitting(topic)
		for words, want := range wanted {
			if slices.Contains(got, words) != slices.Contains(want, topic.Name) {
				t.Errorf("%s is found by %q, which is wrong about %q", topic.Name, got, words)
			}
		}
	}
}

func TestPeersWithVectors(t *testing.T) {
	t.Parallel()
	source := sourceOf(t, embedding.DefaultModel)
	peers := NewPeers()
	for _, payload := range []string{"chess partner wanted", "the printer is broken", "turn on the light", "selling my old bicycle", "attic temperature", `{"rain":1}`} {
		peers.Put(payload, message(payload).Embedded(source))
	}
	for payload, want := range map[string][]string{
		"anyone for a game of chess": {"chess partner wanted"}, "打印机坏了": {"the printer is broken"}, "used bike for sale": {"selling my old bicycle"},
		"关灯": nil, "I want to buy a bike": nil, "basement temperature": nil, "找人打网球": nil, `{"precipitation":1}`: nil,
	} {
		if got := peers.Like(message(payload).Embedded(source), 10); !slices.Equal(got, want) {
			t.Errorf("%q is like %q, want %q", payload, got, want)
		}
	}
}

func TestPassagesHaveNoNumbers(t *testing.T) {
	var asked []string
	source := func(passage string) *Vector {
		asked = append(asked, passage)
		return nil
	}
	message(`{"deviceId":"a7","soilMoisture2":21.5,"note":"Dry since 3 days"}`).Embedded(source)
	message("42").Embedded(source)
	plain.EmbedTopic(Topic{Name: "fleet/truck12/7/fuelLevel"}, source)
	if want := []string{"device, soil moisture, note, dry since days", "fleet truck fuel level", "fuel level", "truck"}; !slices.Equal(asked, want) {
		t.Errorf("got %q, want %q", asked, want)
	}
}

func randomVector(random *rand.Rand, near []float32, noise float32) (*Vector, []float32) {
	values := make([]float32, len(near))
	for i := range values {
		values[i] = near[i] + noise*float32(random.NormFloat64())
	}
	return newVector(values, 1), values
}

func TestVectorsKeepTheirCosines(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, dimensions := range []int{67, 384, 768} {
		a, first := randomVector(random, make([]float32, dimensions), 1)
		b, second := randomVector(random, first, 0.5)
		var ab, aa, bb float32
		for i := range first {
			ab, aa, bb = ab+first[i]*second[i], aa+first[i]*first[i], bb+second[i]*second[i]
		}
		if got, want := ParseVector(a.Bytes()).atLeast(paraphrase, b), ab/sqrt(aa*bb); math.Abs(float64(got-want)) > 0.005 {
			t.Errorf("in %d dimensions, got %v, want %v", dimensions, got, want)
		}
	}
	for _, damaged := range []string{"", "\x3f\x80\x00\x00", "\x7f\xc0\x00\x00ab", "\xbf\x80\x00\x00ab"} {
		if ParseVector([]byte(damaged)) != nil {
			t.Errorf("%q was taken for a vector", damaged)
		}
	}
}

func TestShape(t *testing.T) {
	shape := func(payload string) string { return string(AppendShape(nil, []byte(payload))) }
	const first = `{"t":21.5,"ok":true,"at":"2026-01-02T03:04:05Z","id":"0a1b2c3d-0000-4000-8000-00000000000a","v":"3.1","door":"open"}`
	if shape(first) != shape(`{"t":-3,"ok":null,"at":"2027-11-12T13:14:15.5+01:00","id":"ffffffff-1111-4000-8000-00000000000b","v":"12","door":"open"}`) {
		t.Error("new readings made a new shape")
	}
	if shape(first) == shape(strings.Replace(first, "open", "shut", 1)) || shape("room 1") == shape("room 2") || shape(`{"1":0}`) == shape(`{"2":0}`) {
		t.Error("other words kept the shape")
	}
}

// FuzzShape changes one byte of a payload. If the shape stays, so must the text.
func FuzzShape(f *testing.F) {
	for _, seed := range []string{`{"t":21.5,"a":[true,null],"at":"2026-01-02T03:04:05Z"}`, `{door:1,"id":"0a1b2c3d0a1b2c3d"}`, "room 2"} {
		for at := range uint(len(seed)) {
			f.Add([]byte(seed), at, byte('7'))
		}
	}
	f.Fuzz(func(t *testing.T, payload []byte, at uint, to byte) {
		changed := append(slices.Clone(payload), ' ')
		changed[at%uint(len(changed))] = to
		if bytes.Equal(AppendShape(nil, payload), AppendShape(nil, changed)) && !reflect.DeepEqual(plain.Text("", payload), plain.Text("", changed)) {
			t.Errorf("%q and %q have one shape, but are different texts", payload, changed)
		}
	})
}
