package semantic

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
)

// These words meet in every way that matching allows: stems, synonyms, parts, typos and labels.
var tangled = strings.Fields(`temp temperature temprature kitchen kitchn kitchens living room door doors window windwo
	rain rainfall read reading the what sensor a b 1 2 co2 co 客厅 温度 花 盆 occupied occupancy`)

func randomWords(random *rand.Rand, most int, separator string) string {
	words := make([]string, 1+random.IntN(most))
	for i := range words {
		words[i] = tangled[random.IntN(len(tangled))]
	}
	return strings.Join(words, separator)
}

func randomTopic(random *rand.Rand) Topic {
	topic := Topic{Name: []string{"", AutoPrefix}[random.IntN(2)] + randomWords(random, 2, "/")}
	if random.IntN(2) == 0 {
		topic.Description, topic.Samples = randomWords(random, 4, " "), []string{randomWords(random, 3, " ")}
	}
	for range random.IntN(3) {
		topic.Former = append(topic.Former, []string{"", AutoPrefix}[random.IntN(2)]+randomWords(random, 2, "/"))
	}
	return topic
}

func TestChurnedIndexEqualsAFreshOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	churned, live := NewIndex(plain), make(map[string]Topic)
	for range 3000 {
		if topic := randomTopic(random); random.IntN(3) == 0 {
			churned.Put(topic)
			live[topic.Name] = topic
		} else {
			churned.Remove(topic.Name)
			delete(live, topic.Name)
		}
	}
	fresh := indexOf(plain, slices.Collect(maps.Values(live)))
	var readers sync.WaitGroup
	for range 200 {
		text := phrase(randomWords(random, 4, " "))
		readers.Go(func() {
			if got, want := churned.Choose(text, nil, 30), fresh.Choose(text, nil, 30); !reflect.DeepEqual(got, want) {
				t.Errorf("%q: got %+v, want %+v", text.Sample(), got, want)
			}
		})
	}
	readers.Wait()

	for name := range live {
		churned.Remove(name)
	}
	if v := churned.topics; churned.Len()+len(v.postings)+len(v.words)+len(churned.renamedAutos) != 0 || len(v.free) != len(v.entries) {
		t.Errorf("left behind: %d topics, %d postings, %d shelves", churned.Len(), len(v.postings), len(v.words))
	}
}

func TestFittingAgreesWithFit(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	index, phrases := NewIndex(plain), NewPhrases(plain)
	topics, texts := make(map[string]Topic), make(map[string]Text)
	for i := range 200 {
		topic, key := randomTopic(random), fmt.Sprint(i%150)
		topics[topic.Name], texts[key] = topic, phrase(randomWords(random, 3, " "))
		index.Put(topic)
		phrases.Add(key, texts[key])
	}
	phrases.Remove("0")
	delete(texts, "0")

	fitting := make(map[[2]string]float64)
	for key, text := range texts {
		for _, candidate := range index.Fitting(text, len(topics)) {
			fitting[[2]string{key, candidate.Topic}] = candidate.Score
		}
	}
	for name, topic := range topics {
		profile, keys := plain.Profile(topic), phrases.Fitting(topic)
		for key, text := range texts {
			want := profile.Fit(text)
			if got := fitting[[2]string{key, name}]; got != want || slices.Contains(keys, key) != (want > 0) {
				t.Fatalf("%q and %+v: Fit %v, Index.Fitting %v, Phrases.Fitting %q", text.Sample(), topic, want, got, keys)
			}
		}
	}
	if len(fitting) < 100 {
		t.Errorf("only %d pairs fit, which proves little", len(fitting))
	}
}

func TestLikeIsSymmetricAndPairwise(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	peers, texts := NewPeers(), make(map[string]Text)
	for i := range 100 {
		key := fmt.Sprint(i)
		texts[key] = phrase(randomWords(random, 3, " "))
		peers.Put(key, texts[key])
	}
	for a, first := range texts {
		alone := NewPeers()
		alone.Put(a, first)
		like := peers.Like(first, len(texts))
		for b, second := range texts {
			if slices.Contains(like, b) != (len(alone.Like(second, 1)) == 1) {
				t.Fatalf("%q and %q disagree", first.Sample(), second.Sample())
			}
		}
	}
}
