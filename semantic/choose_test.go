package semantic

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func indexOf(a *Analyzer, topics []Topic) *Index {
	index := NewIndex(a)
	for _, topic := range topics {
		index.Put(topic)
	}
	return index
}

func named(names ...string) (topics []Topic) {
	for _, name := range names {
		topics = append(topics, Topic{Name: name})
	}
	return topics
}

func madeFrom(messages ...string) (topics []Topic) {
	for _, payload := range messages {
		text := message(payload)
		topics = append(topics, Topic{Name: text.autoName(), Examples: []string{text.Sample()}})
	}
	return topics
}

func TestChoose(t *testing.T) {
	const temperature, humidity, none = "sensors/temperature", "sensors/humidity", ""
	weather := map[string]string{
		`{"temp":21.5}`: temperature, `{"tempC":3}`: temperature, `{"rh":40}`: humidity, `{"温度":3}`: temperature,
		`{"temprature":3}`: temperature, `{"humdity":3}`: humidity, "temperatures": temperature,
		`{"deviceId":"a7","temperature":3,"unit":"C","ts":1}`: temperature,
		`{"temperature":3,"battery":90}`:                      temperature,
		`{"env":{"relative_humidity":40}}`:                    humidity,
		"the temperature is 21 degrees":                       temperature,
		`{"temp":1,"rh":2}`:                                   none,
		`{"sensor":"door"}`:                                   none, "the invoice is overdue": none, "42": none,
	}
	var crowd []Topic
	for i := range 2000 {
		crowd = append(crowd, Topic{Name: fmt.Sprintf("sensors/line%d/%s", i, []string{"torque", "flow", "speed"}[i%3])})
	}
	for _, test := range []struct {
		name     string
		synonyms [][]string
		topics   []Topic
		want     map[string]string
	}{
		{name: "no topics", want: map[string]string{"rain": none}},
		{name: "two names", topics: named(temperature, humidity), want: weather},
		{name: "among thousands", topics: append(named(temperature, humidity), crowd...), want: weather},
		{name: "one of thousands", topics: crowd, want: map[string]string{
			`{"line300":{"torque":1}}`: "sensors/line300/torque", `{"torque":1}`: none, `{"line9999":{"torque":1}}`: none,
		}},
		{name: "one name", topics: named("factory/temperature"), want: map[string]string{
			`{"temp":1}`: "factory/temperature", `{"rh":1}`: none, "factory alarm": none, "what is the time": none,
		}},
		{name: "another thing in the same place", topics: named("home/kitchen/temperature", "mail/deliveries"), want: map[string]string{
			"kitchen temperature": "home/kitchen/temperature", "kitchen window": none, "kitchen smoke": none,
		}},
		{name: "described", topics: []Topic{
			{Name: "a/t1", Description: "Room temperature readings in degrees Celsius", Examples: []string{`{"temperature":21}`}},
			{Name: "a/d1", Description: "Doors being opened or closed"},
			{Name: "a/b1", Description: "Billing", Examples: []string{"the invoice was paid", "payment is overdue"}},
		}, want: map[string]string{
			`{"temp":1}`: "a/t1", "the door opens": "a/d1", `{"door":"closed"}`: "a/d1", "overdue invoices": "a/b1",
			"the room was booked for a party": none,
		}},
		{name: "short descriptions", topics: []Topic{
			{Name: temperature, Description: "room temperature readings in celsius"},
			{Name: "sensors/door", Description: "door open and close events"},
			{Name: "alarms/fire", Description: "fire and smoke alarms"},
			{Name: "orders/new", Description: "new customer orders with items and price"},
			{Name: "weather/forecast", Description: "weather forecast: rain, wind and sunshine"},
		}, want: map[string]string{
			"smoke detected in hall": "alarms/fire", `{"smoke":true}`: "alarms/fire",
			"a customer placed an order": "orders/new", `{"orderId":7,"customer":"bob","total":12}`: "orders/new",
			"will it rain tomorrow": "weather/forecast", `{"windSpeed":12}`: "weather/forecast",
			"new song released": none, "open a bank account": none, `{"smoke":1,"wind":2}`: none,
		}},
		{name: "short Chinese descriptions", topics: []Topic{
			{Name: "a/1", Description: "温度传感器数据"}, {Name: "a/2", Description: "门锁状态"}, {Name: "a/3", Description: "电表 用电量"},
		}, want: map[string]string{
			"客厅温度 25 度": "a/1", "前门门锁已打开": "a/2", "今天用电量 5 度": "a/3", "播放音乐": none, "航班状态": none,
		}},
		{name: "tie of descriptions", topics: []Topic{
			{Name: "a/east", Description: "smoke and heat"}, {Name: "a/west", Description: "smoke and sprinklers"},
		}, want: map[string]string{"smoke detected": none, "sprinklers started": "a/west"}},
		{name: "learned", topics: []Topic{{Name: "t/1", Samples: []string{"wind speed, gust"}}, {Name: "t/2", Samples: []string{"rain, total"}}},
			want: map[string]string{`{"windSpeed":1,"gust":2}`: "t/1", `{"wind_speed":1}`: "t/1", `{"total":1,"price":2,"tax":3}`: none}},
		{name: "tie", topics: named("kitchen/temperature", "bedroom/temperature", "kitchen/light"), want: map[string]string{
			`{"temp":1}`: none, `{"room":"kitchen","temp":1}`: "kitchen/temperature", "bedroom temprature": "bedroom/temperature",
			"kitchen smoke": none,
		}},
		{name: "tie of unequal names", topics: named("attic/temperature", "site/north_guest_wing/temperature"), want: map[string]string{`{"temp":1}`: none}},
		{name: "labels", topics: named("zone_a/rain"), want: map[string]string{`{"zoneA":{"rain":1}}`: "zone_a/rain", `{"zoneB":{"rain":1}}`: none}},
		{name: "Chinese", topics: named("home/客厅/温度", "home/客厅/湿度", "home/阳台/花盆"), want: map[string]string{
			"客厅温度是25度": "home/客厅/温度", "客厅现在的湿度": "home/客厅/湿度", `{"temp":1}`: "home/客厅/温度",
			"给阳台的花盆浇水": "home/阳台/花盆", "明天开会": none, "花钱太多": none,
		}},
		{name: "synonyms", synonyms: [][]string{{"boiler", "hot water tank"}, {"kessel", "boiler"}, {"wärme", "temp"}},
			topics: named("plant/boiler", temperature), want: map[string]string{
				`{"hotWaterTank":1}`: "plant/boiler", "Kessel": "plant/boiler", `{"Wärme":1}`: temperature, "hot soup": none,
			}},
		{name: "one auto topic", topics: madeFrom(`{"soilMoisture":1,"depth":2}`), want: map[string]string{
			`{"soilMoisture":7,"depth":9}`: "auto/soil-moisture-depth", `{"soil_moisture":7}`: "auto/soil-moisture-depth",
			`{"soilMoisture":7,"depth":9,"battery":3}`: "auto/soil-moisture-depth", "auto repair": none, `{"snowDepth":1}`: none,
		}},
		{name: "auto topics", topics: madeFrom("the printer is out of paper", "parcel delivered to the front desk", "电梯故障需要维修", `{"windSpeed":1}`),
			want: map[string]string{
				"printer out of paper again": "auto/printer-paper", "a parcel was delivered": "auto/parcel-delivered-front-desk",
				"电梯需要维修": "auto/电梯-故障-需要维修", `{"fanSpeed":1}`: none, "my desk is broken": none,
			}},
		{name: "housekeeping", topics: madeFrom(`{"temp":1,"battery":2,"rssi":3,"status":"ok"}`, `{"rain":1,"battery":2,"rssi":3}`), want: map[string]string{
			`{"wind":1,"battery":2,"rssi":3}`: none, `{"rain":1,"battery":2}`: "auto/rain-battery-rssi",
		}},
		{name: "auto topic beside a tie", topics: append(madeFrom(`{"temp":1}`),
			Topic{Name: "kitchen/temperature", Samples: []string{"temp"}}, Topic{Name: "bedroom/temperature", Samples: []string{"temp"}}),
			want: map[string]string{`{"temp":5}`: "auto/temp", `{"temperature":5}`: "auto/temp"}},
		{name: "auto topics come last", topics: append(madeFrom(`{"smoke":1}`, `{"temp":1,"battery":2}`, `{"windSpeed":1}`),
			Topic{Name: "safety/fire", Examples: []string{`{"smoke":true}`}}, Topic{Name: temperature}),
			want: map[string]string{
				`{"smoke":0}`: "safety/fire", `{"temp":1,"battery":2}`: temperature, `{"windSpeed":2}`: "auto/wind-speed",
			}},
		{name: "auto topic of a phrase", topics: named("auto/soil-moisture", "auto/parking-spaces"), want: map[string]string{
			`{"soilMoisture":1}`: "auto/soil-moisture", "the soil moisture is low": "auto/soil-moisture",
			"three parking spaces are free on level two": "auto/parking-spaces", "disk space": none,
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			a := NewAnalyzer(test.synonyms)
			index := indexOf(a, test.topics)
			for payload, want := range test.want {
				got := index.Choose(a.Text("", []byte(payload)), nil, 2)
				if got.Topic != want || want != none && got.Candidates[0].Topic != want {
					t.Errorf("%s: got %+v, want %q", payload, got, want)
				}
			}
		})
	}
}

func TestCandidatesShowOnlyTheTextsWords(t *testing.T) {
	index := indexOf(plain, []Topic{{Name: "kitchen/temperature", Description: "secret oven"}, {Name: "barn/temperature"}})
	text := message("Kitchens temp today")
	got := index.Choose(text, nil, 5).Candidates
	if len(got) != 2 || !slices.Equal(got[0].Keywords, []string{"kitchens", "temp"}) || got[0].Score <= got[1].Score {
		t.Errorf("got %+v", got)
	}
	if got := index.Choose(text, nil, 0); got.Topic == "" || got.Candidates != nil {
		t.Errorf("with no candidates wanted, got %+v", got)
	}
}

func TestTopicsThatAreNotAllowedPlayNoPart(t *testing.T) {
	open := named("open/barn/temperature", "open/barn/humidity")
	index := indexOf(plain, open)
	text := message(`{"barn":{"temp":1}}`)
	want := index.Choose(text, nil, 5)
	for i := range 1000 {
		index.Put(Topic{Name: fmt.Sprintf("barn/temp/%d", i), Samples: []string{"barn, temp"}})
	}
	if got := index.Choose(text, func(name string) bool { return strings.HasPrefix(name, "open/") }, 5); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	asked := 0
	index.Choose(text, func(string) bool { asked++; return true }, 0)
	if asked != shortlistSize {
		t.Errorf("asked about %d topics, want %d", asked, shortlistSize)
	}
}

func TestWordsThatNearlyAllTopicsHave(t *testing.T) {
	index := indexOf(plain, named("ups/battery/voltage"))
	for i := range minBackground {
		index.Put(Topic{Name: fmt.Sprintf("line%d/voltage", i), Samples: []string{"battery, rssi"}})
	}
	if got := index.Choose(phrase("ups battery voltage"), nil, 0).Topic; got != "ups/battery/voltage" {
		t.Errorf("chose %q", got)
	}
	got := index.Choose(phrase("rssi"), func(name string) bool { return name == "line7/voltage" }, 5).Candidates
	if len(got) != 1 || got[0].Topic != "line7/voltage" {
		t.Errorf("the one allowed topic was not found: %+v", got)
	}
}
