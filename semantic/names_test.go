package semantic

import (
	"slices"
	"testing"
)

func renamed(topic Topic, name string) Topic {
	topic.Name, topic.Former = name, append([]string{topic.Name}, topic.Former...)
	return topic
}

func TestChooseAfterARename(t *testing.T) {
	temperature := Topic{Name: "old/temperature"}
	for _, test := range []struct {
		name  string
		topic Topic
		want  map[string]bool // whether a message goes to the topic, or else nowhere
	}{
		{"to a bare name", renamed(temperature, "plant/t1"), map[string]bool{
			`{"temp":21}`: true, `{"temperature":21,"unit":"C"}`: true, "plant t1": true, `{"wind":1}`: false,
		}},
		{"to a like name", renamed(temperature, "plant/temperature"), map[string]bool{`{"temp":21}`: true}},
		{"several times", renamed(renamed(renamed(temperature, "north/boiler"), "east/wing/pump"), "x/1"), map[string]bool{
			`{"temp":21}`: true, `{"boiler":1}`: true,
		}},
		{"from auto", renamed(madeFrom("door opened in the garage")[0], "doors/3"), map[string]bool{
			"door opened in the garage": true, "the garage door opened again": true, "doors 3": true, "garage sale on sunday": false,
		}},
		{"labels", renamed(Topic{Name: "zone_a/rain"}, "zone_b/rain"), map[string]bool{
			"zone a rain": true, "zone b rain": true, "zone c rain": false,
		}},
		{"a tie stays one", renamed(Topic{Name: "attic/light"}, "x/1"), map[string]bool{`{"light":1}`: false, "attic light": true}},
	} {
		t.Run(test.name, func(t *testing.T) {
			index := indexOf(plain, append(named("sensors/humidity", "cellar/light"), test.topic))
			for payload, goes := range test.want {
				want := ""
				if goes {
					want = test.topic.Name
				}
				if got := index.Choose(message(payload), nil, 3); got.Topic != want {
					t.Errorf("%s: got %+v, want %q", payload, got, want)
				}
			}
		})
	}
}

func TestFitAfterARename(t *testing.T) {
	const long = "parcel delivered front desk before noon during heavy snow"
	for _, test := range []struct {
		former, name, phrase string
		fits                 bool
	}{
		{"kitchen/temperature", "plant/t1", "kitchen temperature", true},
		{"kitchen/temperature", "plant/t1", "kitchen ceiling temperature", true},
		{"kitchen/temperature", "plant/t1", "plant t1", true},
		{"kitchen/temperature", "bedroom/light", "kitchen light", false},
		{"room/1", "room/2", "room 1", true},
		{"room/1", "room/2", "room 3", false},
		{phrase(long).autoName(), "post/1", long, true},
	} {
		topic, text := renamed(Topic{Name: test.former}, test.name), phrase(test.phrase)
		phrases := NewPhrases(plain)
		phrases.Add("p", text)
		got := []bool{plain.Fit(text, topic) > 0, len(indexOf(plain, []Topic{topic}).Fitting(text, 9)) == 1, len(phrases.Fitting(topic)) == 1}
		if slices.Contains(got, !test.fits) {
			t.Errorf("%+v: Fit, Index.Fitting and Phrases.Fitting say %v", test, got)
		}
	}
}
