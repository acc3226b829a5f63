package integration

import (
	"net/http"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestSteeringIsTheSameByCLIAndHTTPAndConfigFile(t *testing.T) {
	t.Parallel()
	for name, steer := range map[string]func(*testing.T, *h.Broker){
		"cli": func(_ *testing.T, b *h.Broker) {
			b.MustCLI("split", orders, "a=3", "b=1")
			b.MustCLI("copy", "temp", "hot", "--when", "payload > 30")
			b.MustCLI("subscribe", "--client", "app", "hot", "hot", "--name", "heat", "--priority", "5", "--max-load", "2")
			b.MustCLI("subscribe", "--client", "app", "#", "seen/#", "--parent", "heat", "--priority=-1")
		},
		"http": func(t *testing.T, b *h.Broker) {
			for _, call := range []apiCall{
				{command: "split", body: `{"topic":"orders/#","weights":{"a":3,"b":1}}`},
				{command: "copy", body: `{"from":"temp","to":"hot","when":"payload > 30"}`},
				{command: "subscribe", body: `{"client":"app","topic":"hot","as":"hot","name":"heat","priority":5,"max_load":2}`},
				{command: "subscribe", body: `{"client":"app","topic":"#","as":"seen/#","parent":"heat","priority":-1}`},
			} {
				answer := call.send(t, b)
				h.Equal(t, answer.body, answer.status, http.StatusOK)
			}
		},
		"config": func(_ *testing.T, b *h.Broker) {
			b.WriteFile("config.yaml", `rules:
  - split: {topic: "orders/#", weights: {a: 3, b: 1}}
  - copy: {from: temp, to: hot, when: "payload > 30"}
  - subscribe: {client: app, topic: "#", as: "seen/#", parent: heat, priority: -1}
  - subscribe: {client: app, topic: hot, as: hot, name: heat, priority: 5, max_load: 2}
`)
			mustReload(b)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := h.Start(t, h.Options{Config: "rules: []", HTTP: true})
			steer(t, b)
			b.Restart()
			pub, heavy, light := b.Connect(h.Login{}), worker(b, "a"), worker(b, "b")
			pub.PublishAll(orderRange(1, 0, 8))
			h.Equal(t, "a's share", len(heavy.Drain()), 6)
			h.Equal(t, "b's share", len(light.Drain()), 2)

			app := resumable(narrowWindow("app", 1))
			b.Connect(app).Subscribe(1, "temp", "hot", "seen/#").Disconnect()
			pub.Pub("temp", "20")
			pub.Pub("temp", "40")
			wantNext(t, b.Connect(app), "hot 40", "temp 20", "temp 40", "seen/hot 40")
			h.Contains(t, "rules", b.MustCLI("rules"), "a=3, b=1", "8 accepted = 8 delivered + 0 waiting", "when payload > 30",
				"name heat; priority 5; max_load 2", "parent heat")
		})
	}
}

func TestSplitRefusesBadInput(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	op := b.Connect(h.Login{})
	for request, cause := range map[string]string{
		`{"topic":"t"}`:                                    "weights",
		`{"weights":{"a":1}}`:                              "topic",
		`{"topic":"t","weights":{}}`:                       "weights",
		`{"topic":"t","weights":[1]}`:                      "object",
		`{"topic":"t","weights":{"a":0,"b":0}}`:            "above 0",
		`{"topic":"t","weights":{"a":-1,"b":2}}`:           "must be 0, or between",
		`{"topic":"t","weights":{"a":1e300}}`:              "must be 0, or between",
		`{"topic":"t","weights":{"a":"1"}}`:                "number",
		`{"topic":"t","weights":{"a":null}}`:               "number",
		`{"topic":"t","weights":{"a":1,"a":2}}`:            "twice",
		`{"topic":"t","weights":{"":1}}`:                   "empty",
		`{"topic":"t","weights":{"a":1},"sticky":"user"}`:  "sticky",
		`{"topic":"t","weights":{"a":1},"when":"qos > 0"}`: "when",
		`{"topic":"t/#/x","weights":{"a":1}}`:              "#",
		`{"topic":"t/{client}","weights":{"a":1}}`:         "{client}",
		`{"topic":"$share/g/t","weights":{"a":1}}`:         "reserved",
		`{"topic":"$ctrl/#","weights":{"a":1}}`:            "reserved",
	} {
		wantCommandRefused(t, op, "split", request, cause)
	}
	wantExit(t, b.CLI("split", "t", "a"), 1, "b1=40")
	h.EqualSlices(t, "rules", ruleIDs(op), nil)
	h.Equal(t, "the same split again", splitOrders(op, `{"a=b":1}`).ID, splitOrders(op, `{"a=b":1.0}`).ID)
}

func TestSplitIsForOperatorsAndLendsNoRights(t *testing.T) {
	t.Parallel()
	b := h.Start(t, withAuth("user alice\ntopic orders/#\nuser bob\ntopic orders/open", ""))
	admin := b.Connect(asUser("admin", ""))
	alice, bob := b.Connect(asUser("alice", "a")), b.Connect(asUser("bob", "b")).Subscribe(1, orders)
	wantCommandRefused(t, alice, "split", `{"topic":"orders/#","weights":{"a":1}}`, "operator")
	splitOrders(admin, `{"a":1,"b":99}`)
	admin.Pub("orders/secret", "waits")
	admin.Pub("orders/open", "1")
	wantNext(t, bob, "orders/open 1")

	wantNext(t, alice.Subscribe(1, orders), "orders/secret waits")
	admin.PublishAll(h.Numbered(h.Message{Topic: "orders/secret", QoS: 1}, 0, 5))
	alice.WantNumbers(0, 5)
	bob.Want()
}
