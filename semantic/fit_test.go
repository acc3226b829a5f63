package semantic

import (
	"slices"
	"testing"
)

func TestFit(t *testing.T) {
	index := indexOf(plain, append(named(
		"home/kitchen/temperature", "home/kitchen/light", "home/bedroom/temp", "home/客厅/温度", "home/阳台/花盆",
		"sensors/rainfall", "floor1/room2", "floor2/room1", "zone/a", "zone/b", "auto/trucks-waiting-north-gate",
	), Topic{Name: "x/1", Description: "Oven temperature in the kitchen"}, Topic{Name: "x/2", Samples: []string{"wind speed"}}))
	for words, want := range map[string][]string{
		"kitchen temperature":                    {"home/kitchen/temperature", "x/1"},
		"temperature readings from the kitchens": {"home/kitchen/temperature", "x/1"},
		"kitchen temprature":                     {"home/kitchen/temperature", "x/1"},
		"current kitchen light":                  {"home/kitchen/light"},
		"温度":                                     {"home/bedroom/temp", "home/kitchen/temperature", "home/客厅/温度", "x/1"},
		"living room temperature":                {"home/客厅/温度"},
		"阳台的花盆":                                  {"home/阳台/花盆"},
		"rainfal sensor":                         {"sensors/rainfall"},
		"wind":                                   {"x/2"},
		"floor 1 room 2":                         {"floor1/room2"},
		"zone b":                                 {"zone/b"},
		"trucks waiting at the north gate for a free loading bay today": {"auto/trucks-waiting-north-gate"},
		"garage temperature": nil, "door sensors": nil, "auto": nil, "home alarm": nil, "the": nil,
	} {
		var got []string
		for _, candidate := range index.Fitting(phrase(words), 10) {
			got = append(got, candidate.Topic)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%q fits %q, want %q", words, got, want)
		}
	}
	if got := index.Fitting(phrase("kitchen temperature"), 1); len(got) != 1 || got[0].Topic != "home/kitchen/temperature" {
		t.Errorf("a name should fit better than a description; got %+v", got)
	}
}

func TestOppositesNeitherFitNorMatch(t *testing.T) {
	index := indexOf(plain, named("lights/on", "lights/off"))
	for words, want := range map[string]string{"lights on": "lights/on", "lights off": "lights/off"} {
		if got := index.Fitting(phrase(words), 10); len(got) != 1 || got[0].Topic != want {
			t.Errorf("%q fits %v, want %s", words, got, want)
		}
	}
	peers := NewPeers()
	peers.Put("buyer", message("I want to buy a red bicycle"))
	peers.Put("seller", message("I want to sell a red bicycle"))
	if got := peers.Like(message("want to sell red bicycle"), 10); !slices.Equal(got, []string{"seller"}) {
		t.Errorf("a seller is like %q", got)
	}
}

func TestPeers(t *testing.T) {
	peers := NewPeers()
	for key, payload := range map[string]string{
		"a": "kitchen temperature", "b": `{"kitchen":{"temp":1}}`, "c": "kitchen light", "d": "anyone for table tennis?", "e": "42",
		"f": `{"wind":1,"battery":2,"rssi":3}`,
	} {
		peers.Put(key, message(payload))
	}
	for payload, want := range map[string][]string{
		"the temprature in the kitchen": {"a", "b"}, "厨房的灯": {"c"}, "table tennis tonight": {"d"}, "book a table": nil, "42": nil,
		`{"snow":1,"battery":2,"rssi":3}`: nil, "wind": {"f"},
	} {
		if got := peers.Like(message(payload), 10); !slices.Equal(got, want) {
			t.Errorf("%q is like %q, want %q", payload, got, want)
		}
	}
	peers.Put("a", message("rain"))
	peers.Remove("b")
	if got := peers.Like(message("kitchen temperature"), 10); got != nil || peers.Len() != 5 {
		t.Errorf("after a change, got %q of %d peers", got, peers.Len())
	}
}
