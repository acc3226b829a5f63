package demo

import (
	cryptorand "crypto/rand"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq"
)

// The rename that the demo suggests. A client already waits under the new name.
const (
	OldName = "factory/line1/+/temp"
	NewName = "v2/" + OldName
)

// Cloud is the name of the remote broker that the factory has a bridge to.
const Cloud = "cloud"

var machines = []string{"press", "oven", "paint"}

func sensorTopic(machine string) string { return strings.Replace(OldName, "+", machine, 1) }

type command struct {
	name    vtmq.Command
	request vtmq.Request
}

func setup(webhookURL string) []command {
	return []command{
		{vtmq.CmdDescribe, vtmq.Request{Topic: sensorTopic("oven"), Description: "Temperature of the curing oven, in degrees Celsius"}},
		{vtmq.CmdDescribe, vtmq.Request{Topic: "orders/new", Description: "Orders from the web shop, with item and quantity"}},
		{vtmq.CmdDescribe, vtmq.Request{
			Topic: "maintenance/requests", Description: "Requests to repair a broken machine", Open: new(true),
			Examples: []string{"the press is leaking oil", "conveyor belt jammed, please repair"},
		}},
		{vtmq.CmdDescribe, vtmq.Request{Topic: "alarms/leak", Description: "Water on the floor", Open: new(true)}},
		{vtmq.CmdBind, vtmq.Request{Client: "meter-*", To: []string{"energy/{client}/#"}}},
		{vtmq.CmdSplit, vtmq.Request{Topic: "orders/#", Weights: map[string]float64{"worker-a": 50, "worker-b": 30, "worker-c": 20}}},
		{vtmq.CmdCopy, vtmq.Request{From: sensorTopic("oven"), To: []string{"alarms/overheat"}, When: "payload.temp > 180"}},
		{vtmq.CmdPush, vtmq.Request{Topic: "alarms/#", URL: webhookURL}},
		{vtmq.CmdRecord, vtmq.Request{Topic: "energy/#", Keep: []string{"1h"}}},
		{vtmq.CmdBridge, vtmq.Request{From: "energy/#", Remote: Cloud, Direction: "out"}},
		{vtmq.CmdQuota, vtmq.Request{Client: "web-shop", Rate: new(20), Bandwidth: new(vtmq.Bytes(2000))}},
	}
}

// customers are two tenants whose devices have the same IDs and topics, and a ban.
func customers() (commands []command, devices []device) {
	for i, tenant := range []string{"acme", "globex"} {
		user, password := tenant+"-devices", cryptorand.Text()
		commands = append(commands, command{vtmq.CmdUser, vtmq.Request{User: user, Password: password, Tenant: tenant}})
		devices = append(devices,
			device{id: "display", user: user, password: password, filters: []string{"rooms/#"}},
			device{
				id: "thermostat", user: user, password: password, topic: "rooms/hall", every: time.Second, retain: true,
				payload: func(now time.Time) string { return fmt.Sprintf(`{"celsius":%.1f}`, float64(19+3*i)+wave(now)) },
			})
	}
	return append(commands,
		command{vtmq.CmdQuota, vtmq.Request{Tenant: "*", Connections: new(5), Rate: new(10), Stored: new(vtmq.Bytes(1e6)), Retained: new(100)}},
		command{vtmq.CmdBan, vtmq.Request{Client: "stolen-tablet", For: "7d"}},
	), devices
}

// factory lists the subscribers first, so that they miss no message.
func factory() []device {
	return []device{
		{id: "dashboard", filters: []string{OldName}, turn: len(machines) + 1},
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
		// No open topic fits these words, so they wait under auto/ until an operator teaches one.
		{id: "probe-7", topic: "$me", every: 5 * time.Second, qos: 1, payload: func(time.Time) string { return `{"wtr_ingr":1,"zone":"pit"}` }},
		// Nobody subscribes to the door, so its messages show among the drops.
		{id: "door-1", topic: "factory/door/opened", every: 7 * time.Second, payload: func(time.Time) string { return `{"door":1}` }},
	}
}

func sensor(machine string, usual, swing float64) device {
	return device{
		id: "sensor-" + machine, topic: sensorTopic(machine), every: 500 * time.Millisecond, qos: 1, retain: true,
		machine: machine, turn: slices.Index(machines, machine) + 1,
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
