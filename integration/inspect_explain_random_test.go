package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

const explainACL = "user alice\ntopic #\ntopic deny c/y\n\nuser bob\ntopic a/#\ntopic read b/#\ntopic write c/#\ntopic auto/#\n"

// An explainTrial is one random set of rules and subscribers.
type explainTrial struct {
	*operatorAPI
	random *rand.Rand
	hook   string
	// prefix starts the IDs of its clients, and its $share groups.
	prefix  string
	clients map[string]*h.Client
	made    []string // what a failure shows
	// maps is set if rules may have programs. All of those keep the message's number.
	maps bool
}

func (e *explainTrial) pick(among ...string) string { return among[e.random.IntN(len(among))] }

func (e *explainTrial) someClient() string { return e.prefix + e.pick("0", "1", "2", "3") }

func (e *explainTrial) root() string { return e.pick("a", "b", "c") }

func (e *explainTrial) filter() string {
	return e.pick(e.root(), e.root(), "+") + e.pick("/#", "/+", "/x", "/y")
}

func (e *explainTrial) condition() string {
	return e.pick("payload.v > 0", "payload.v == 2", "payload.missing.field > 1", "user == 'alice'", "topic endsWith 'x'")
}

// withPrograms gives most rules some, and some binds and copies names from the payload.
func (e *explainTrial) withPrograms(command, request string) string {
	if !e.maps || command == "split" || e.random.IntN(3) == 0 {
		return request
	}
	program := func() string {
		return e.pick(`.v += 1`, `.on = $topic`, `select(.v > 0)`, `., (.v = 0)`, `.v = 2 / .v`, `if .v > 0 then error("positive") end`)
	}
	switch fromData := (command == "copy" || command == "bind") && e.random.IntN(2) == 0; {
	case fromData && strings.Contains(request, `/x"`):
		from, to, _ := strings.Cut(request, `"to"`)
		return from + `"to"` + strings.Replace(to, `/x"`, e.pick(`/{key}"`, `/{payload.v}"`), 1) + `,"map":"{x: ., y: (.v = 2)}"`
	case command == "forward" && e.random.IntN(3) > 0:
		request += fmt.Sprintf(`,"unmap":%q`, program())
	}
	return request + fmt.Sprintf(`,"map":%q`, program())
}

func (e *explainTrial) someRule() (command, request string) {
	tail, when := e.pick("/#", "/+", "/x"), e.pick("", "", fmt.Sprintf(`,"when":%q`, e.condition()))
	from, to := e.root()+tail, e.root()+tail
	who := e.pick(fmt.Sprintf(`"client":%q`, e.someClient()), fmt.Sprintf(`"client":"%s*"`, e.prefix), `"user":"bob"`)
	switch command = e.pick("forward", "forward", "copy", "copy", "bind", "bind", "subscribe", "subscribe", "split", "split", "push", "push", "proxy"); command {
	case "forward":
		request = fmt.Sprintf(`"from":%q,"to":%q,"moved":"all"`, from, to)
	case "copy":
		request = fmt.Sprintf(`"from":%q,"to":[%q,%q]%s`, from, to, e.root()+"/y", when)
	case "bind":
		request = fmt.Sprintf(`%s,"from":%q,"to":%q%s`, who, e.pick(from, "$me"+tail), to, when)
	case "subscribe":
		request = fmt.Sprintf(`%s,"topic":%q%s%s%s`, who, from, e.pick("", `,"as":"$me`+tail+`"`, `,"as":"`+to+`"`), when, e.pick("", `,"priority":2`))
	case "split":
		request = fmt.Sprintf(`"topic":%q,"weights":{"%s0":%d,"%[2]s1":2,"%[2]s2":1}%[4]s`,
			e.pick(from, "#"), e.prefix, e.random.IntN(4), e.pick("", "", `,"sticky":"topic"`, `,"sticky":"client"`))
	case "push":
		request = fmt.Sprintf(`"topic":%q,"url":%q%s`, from, e.hook, when)
	case "proxy":
		request = fmt.Sprintf(`"from":%q,"remote":"far"`, from)
	}
	return command, "{" + e.withPrograms(command, request) + "}"
}

func (e *explainTrial) setUp() (ruleIDs []string) {
	for i, user := range []string{"alice", "alice", "bob", "alice"} {
		id := fmt.Sprint(e.prefix, i)
		e.clients[id] = e.b.Connect(asUser(user, id))
		for range 3 {
			filter, options := e.pick(e.filter(), e.filter(), "$me/#", "$share/"+e.prefix+"/"+e.pick("#", "a/#")), byte(1)
			var props h.Props
			if filter[0] != '$' && e.random.IntN(4) == 0 {
				options |= h.NoLocal
			}
			if e.random.IntN(4) == 0 {
				props = h.Props{h.User("when", e.condition())}
			}
			e.clients[id].TrySubscribe(options, props, filter)
			e.made = append(e.made, fmt.Sprint(id, " of ", user, " subscribes to ", filter, " ", options, props))
		}
	}
	for range 8 {
		command, request := e.someRule()
		if reply := e.try(command, request); reply.OK {
			e.made = append(e.made, reply.ID+" "+command+" "+request)
		}
	}
	for _, rule := range e.do("rules", `{"owner":"operator"}`).Rules {
		ruleIDs = append(ruleIDs, rule.ID)
	}
	return ruleIDs
}

// outboundCounts has how many messages each rule has queued or set aside.
func (e *explainTrial) exitCounts() map[string]int {
	counts := map[string]int{}
	for _, rule := range e.do("rules", "").Rules {
		if rule.Kind != "split" && rule.Accepted > 0 {
			counts[rule.ID] = rule.Accepted
		}
	}
	return counts
}

// compare explains a message and then sends it. It adds the exits that it was said to take.
func (e *explainTrial) compare(number int, exits map[string]int) commandReply {
	from, name := e.someClient(), e.pick(e.root(), e.root(), e.root(), "$me")+e.pick("/x", "/y")
	payload := fmt.Sprintf(`{"n":%d,"v":%d}`, number, e.random.IntN(3))
	said := e.do("explain", fmt.Sprintf(`{"client":%q,"topic":%q,"payload":%s}`, from, name, payload))
	ack := e.clients[from].Publish(h.Message{Topic: name, Payload: payload, QoS: 1})

	var seenByAll []string
	want, topics, refused := map[string][]string{}, said.topicNames(e.t), false
	var listed struct {
		Deliveries []struct{ Client, As, Payload string }
	}
	h.Equal(e.t, "the error in reading the deliveries", json.Unmarshal([]byte(said.text), &listed), nil)
	for _, d := range listed.Deliveries {
		if want[d.Client] = append(want[d.Client], d.As+" "+d.Payload); d.Client == "all" {
			seenByAll = append(seenByAll, d.As)
		}
	}
	for _, step := range said.Steps {
		if refused = refused || step.Kind == "refused"; step.Kind == "push" || step.Kind == "proxy" || step.Kind == "set_aside" {
			exits[step.Rule]++
		}
		if step.Kind == "proxy" {
			topics = slices.DeleteFunc(topics, func(name string) bool { return name == step.Topic })
		}
	}
	h.Equal(e.t, "whether it is refused", ack.Code >= 0x80, refused)
	if !e.maps { // a program can make several messages for a topic, or none
		h.EqualSlices(e.t, "the topics, and the deliveries to a subscriber of all", slices.Sorted(slices.Values(topics)), slices.Sorted(slices.Values(seenByAll)))
	}
	for id, c := range e.clients {
		var got []string
		keep := func(packets ...h.Packet) {
			for _, p := range packets {
				if strings.Contains(p.Payload, fmt.Sprintf(`"n":%d,`, number)) {
					got = append(got, p.Topic+" "+p.Payload)
				}
			}
		}
		// A split hands over in the background while it has a backlog.
		for keep(c.Drain()...); len(got) < len(want[id]) && e.isDealing(said); {
			keep(c.Receive())
		}
		h.EqualSlices(e.t, "the deliveries to "+id, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want[id])))
	}
	if e.t.Failed() {
		e.t.Fatalf("%s published %s to %s, given\n%s\nand was told %s", from, payload, name, strings.Join(e.made, "\n"), said.text)
	}
	return said
}

func (e *explainTrial) isDealing(said commandReply) bool {
	return strings.Contains(said.text, `"kind":"split"`)
}

func TestExplainEqualsDeliveryForRandomRules(t *testing.T) {
	t.Parallel()
	const seeds, trials, messages = 4, 10, 12
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			line := egresstest.NewRelay(t)
			d := startOperatorAPI(t, withAuth(explainACL, "storage: {sync: false}\n"+remoteSection(line.Address, "5")))
			all, random := d.b.Connect(asUser("admin", "all")).Subscribe(1, "#"), rand.New(rand.NewPCG(seed, 6))
			kinds, wanted := map[string]bool{}, "bind forward copy subscribe split share push proxy condition acl refused meaning passed_over delivery"
			hasPrograms := seed >= seeds/2
			if hasPrograms {
				wanted = "bind forward copy subscribe split share push map unmap filtered map_failed set_aside delivery"
			}
			for trial := range trials {
				e := &explainTrial{operatorAPI: d, random: random, hook: unreachableWebhook(line.Address), prefix: fmt.Sprint("t", trial, "-"), clients: map[string]*h.Client{"all": all}, maps: hasPrograms}
				var removals []string
				for _, id := range e.setUp() {
					removals = append(removals, fmt.Sprintf(`{"remove":{"id":%q}}`, id))
				}
				exits := map[string]int{}
				for number := range messages {
					for _, step := range e.compare(trial*messages+number, exits).Steps {
						kinds[step.Kind] = true
					}
				}
				if got := e.exitCounts(); !maps.Equal(got, exits) {
					t.Fatalf("the rules queued or set aside %v, and explain said %v, given\n%s", got, exits, strings.Join(e.made, "\n"))
				}
				d.do("apply", withField(asItems(removals...), `"discard":true`))
				for id, c := range e.clients {
					if c != all {
						delete(e.clients, id)
						c.Disconnect()
					}
				}
			}
			for _, kind := range strings.Fields(wanted) {
				h.Equal(t, "whether some message had a step of the kind "+kind, kinds[kind], true)
			}
		})
	}
}
