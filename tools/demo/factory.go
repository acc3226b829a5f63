package demo

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// The rename that the demo suggests. A client already waits under the new name.
const (
	OldName = "factory/line1/+/temp"
	NewName = "v2/" + OldName
)

func setup(webhookURL string) []command {
	return []command{
		{"describe", `{"topic":"factory/line1/oven/temp","description":"Temperature of the curing oven, in degrees Celsius"}`},
		{"describe", `{"topic":"orders/new","description":"Orders from the web shop, with item and quantity"}`},
		{"describe", `{"topic":"maintenance/requests","description":"Requests to repair a broken machine","open":true,` +
			`"examples":["the press is leaking oil","conveyor belt jammed, please repair"]}`},
		{"bind", `{"client":"meter-*","to":"energy/{client}/#"}`},
		{"split", `{"topic":"orders/#","weights":{"worker-a":50,"worker-b":30,"worker-c":20}}`},
		{"copy", `{"from":"factory/line1/oven/temp","to":"alarms/overheat","when":"payload.temp > 180"}`},
		{"push", fmt.Sprintf(`{"topic":"alarms/#","url":%q}`, webhookURL)},
	}
}

// factory lists the subscribers first, so that they miss no message.
func factory() []device {
	return []device{
		{id: "dashboard", filters: []string{OldName}},
		{id: "dashboard-v2", filters: []string{"v2/#"}},
		{id: "pager", filters: []string{"alarms/#"}},
		{id: "billing", filters: []string{"energy/#"}, away: 2 * time.Minute},
		{id: "worker-a", filters: []string{"orders/#"}},
		{id: "worker-b", filters: []string{"orders/#"}},
		{id: "worker-c", filters: []string{"orders/#"}},

		sensor("press", 58, 6),
		sensor("oven", 180, 9),
		sensor("paint", 24, 2),
		meter("meter-1", 42),
		meter("meter-2", 17),
		{id: "web-shop", topic: "orders/new", every: 80 * time.Millisecond, qos: 1, payload: order},
		// Nobody subscribes to the door, so its messages show among the drops.
		{id: "door-1", topic: "factory/door/opened", every: 7 * time.Second, payload: func(time.Time) string { return `{"door":1}` }},
	}
}

func sensor(machine string, usual, swing float64) device {
	return device{
		id: "sensor-" + machine, topic: "factory/line1/" + machine + "/temp", every: 500 * time.Millisecond, qos: 1, retain: true,
		payload: func(now time.Time) string { return fmt.Sprintf(`{"temp":%.1f,"unit":"C"}`, usual+swing*wave(now)) },
	}
}

// A meter knows no topic: a bind gives it one.
func meter(id string, usual float64) device {
	return device{
		id: id, topic: "$me/power", every: time.Second, qos: 1, retain: true,
		payload: func(now time.Time) string { return fmt.Sprintf(`{"kw":%.1f}`, usual*(1+wave(now)/10)) },
	}
}

func order(time.Time) string {
	items := []string{"bracket", "hinge", "panel", "rail"}
	return fmt.Sprintf(`{"item":%q,"quantity":%d}`, items[rand.IntN(len(items))], 1+rand.IntN(20))
}

// wave swings between about -1 and 1, every few seconds, with noise.
func wave(now time.Time) float64 {
	return math.Sin(float64(now.UnixMilli())/1000) + rand.NormFloat64()/10
}
