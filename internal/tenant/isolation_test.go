package tenant_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/inspect"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/tenant"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Each tenant is given a random sequence of packets. All that its clients are sent, with every acknowledgement, reason
// and reply, must be the same with and without the other tenants' packets in between.
func TestNoTenantsPacketsChangeWhatAnotherReceives(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			own, others := script(seed, true), map[string][]step{"acm": script(seed+100, true), "other": script(seed+200, true)}
			alone, among := play(t, "acme", own, nil), play(t, "acme", own, others)
			compare(t, among, alone)
		})
	}
}

// The same packets on a broker with no tenants give the same, but for the IDs of rules, and the order
// in which overlapping filters are served.
func TestATenantHasABrokerOfItsOwn(t *testing.T) {
	ruleID := regexp.MustCompile(`\b(r\d+|t[0-9a-f]{16})\b`)
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			steps := script(seed, false)
			got, want := play(t, "acme", steps, nil), play(t, "", steps, nil)
			for _, lines := range []map[string][]string{got, want} {
				for _, lines := range lines {
					for i := range lines {
						lines[i] = ruleID.ReplaceAllString(lines[i], "ID")
					}
					sortEachRun(lines)
				}
			}
			compare(t, got, want)
		})
	}
}

// sortEachRun sorts the messages that came between two of a client's own packets.
func sortEachRun(lines []string) {
	for len(lines) > 0 {
		end := slices.IndexFunc(lines, func(line string) bool { return !strings.HasPrefix(line, "message") })
		if end < 0 {
			end = len(lines)
		}
		slices.Sort(lines[:end])
		lines = lines[min(end+1, len(lines)):]
	}
}

func compare(t *testing.T, got, want map[string][]string) {
	t.Helper()
	messages := 0
	for _, id := range clientIDs {
		for i := range max(len(got[id]), len(want[id])) {
			if i >= min(len(got[id]), len(want[id])) || got[id][i] != want[id][i] {
				t.Log(strings.Join(slices.DeleteFunc(slices.Clone(want[id][:i]), func(line string) bool { return line[0] != '>' }), "\n"))
				t.Fatalf("after %q, %s got\n%q\nand not\n%q", want[id][max(i-3, 0):i], id, got[id][i:min(i+2, len(got[id]))], want[id][i:min(i+2, len(want[id]))])
			} else if strings.HasPrefix(got[id][i], "message") {
				messages++
			}
		}
	}
	if messages < 30 {
		t.Errorf("only %d messages were delivered", messages)
	}
}

// The workers never leave, so that no group has a backlog, which is given out at no fixed moment.
var clientIDs = []string{"sensor-1", "a", "$tenant", "worker1", "worker2"}

// A step is a packet of one client.
type step struct {
	client string
	run    func(*client)
}

// script makes up packets. If reachesOut is set, they also name $SYS and the tenants' prefixes.
func script(seed uint64, reachesOut bool) (steps []step) {
	const length = 250
	random := rand.New(rand.NewPCG(seed, 19))
	pick := func(texts ...string) string { return texts[random.IntN(len(texts))] }
	names := []string{"a", "a", "a/b", "a/b", "b", "sensor-1/t", "$x/a", "/", "acme/a", "$vt/a", "$SYS/broker/connection/b/state", "$me", "$auto", "$match", "kitchen/temperature"}
	words := []string{"kitchen temperature", "garage door", "kitchen door", "water leak in the garage", "temperature"}
	filters := []string{"#", "+", "a/#", "+/b", "+/+", "a", "$x/#", "$me/#", "$me", "$ctrl/reply", "a/#/b", "$SYS/broker/connection/#", "$match", "auto/#", "$find/kitchen temperature/#", "$find/door"}
	if reachesOut {
		names = append(names, "$tenant/acme/a", "$tenant/other/a/b", "$tenant/acme", "$SYS/broker/uptime", "e/a")
		filters = append(filters, "$tenant/#", "$tenant/+/a", "$SYS/#", "$vt/brokers/x")
	}
	for number := range length {
		id, qos, payload := pick(clientIDs...), message.QoS(random.IntN(2)), fmt.Sprint(pick(words...), " ", seed, "-", number)
		name, filter, isWorker := pick(names...), pick(filters...), strings.HasPrefix(id, "worker")
		if isWorker {
			filter = "$share/g/" + filter
		}
		var run func(*client)
		switch kind := random.IntN(20); {
		case kind < 8:
			m, responseTopic := message.Message{Payload: []byte(payload), QoS: qos, Retain: kind < 3}, pick("", "", pick(names...))
			if kind == 0 {
				m.Payload = nil
			}
			run = func(c *client) { c.publish(name, m, responseTopic) }
		case kind < 13:
			when := pick("", "", "", `topic == "a"`, `client == "a"`)
			run = func(c *client) { c.subscribe(filter, qos, when) }
		case kind < 14:
			run = func(c *client) { c.note(c.Unsubscribe([]string{filter})) }
		case kind < 16 && !isWorker:
			will, cleanStart, staysAway := &message.Will{Topic: name, Payload: []byte(payload), QoS: qos, Retain: kind == 14}, random.IntN(4) == 0, random.IntN(2) == 0
			run = func(c *client) {
				if c.leave(); !staysAway {
					c.connect(will, cleanStart)
				}
			}
		default:
			command := pick(
				fmt.Sprintf(`bind {"from":%q,"to":%q}`, pick("a", "b", "+/b"), pick(pick(names[:9]...), "{client}/t")),
				fmt.Sprintf(`subscribe {"topic":%q}`, pick("#", "a/#", "{client}/t", "$x/#")),
				fmt.Sprintf(`subscribe {"topic":"a/b","as":%q,"when":"topic == 'a/b'"}`, pick("b", "$me/x", "{client}")),
				fmt.Sprintf(`find {"text":%q}`, pick(words...)), fmt.Sprintf(`subscribe {"about":%q}`, pick(words...)),
				`rules {}`, `bind {"client":"a","to":"b/#"}`, `forward {"from":"a","to":"b"}`, `clients {}`,
			)
			if reachesOut && random.IntN(3) == 0 {
				command = pick(fmt.Sprintf(`subscribe {"topic":%q}`, filter), fmt.Sprintf(`bind {"from":"a","to":%q}`, name),
					`rules {"limit":1}`, `remove {"id":"r1"}`, `bind {"tenant":"acme","client":"*","from":"a","to":"b"}`)
			}
			command, request, _ := strings.Cut(command, " ")
			run = func(c *client) {
				c.publish("$ctrl/"+command, message.Message{Payload: []byte(request), QoS: qos}, "")
			}
		}
		steps = append(steps, step{id, run})
	}
	return steps
}

// play runs a tenant's steps on a new broker, each after one of every other tenant. It returns what its clients were sent.
func play(t *testing.T, name string, steps []step, others map[string][]step) map[string][]string {
	b := brokertest.StartWith(t, t.TempDir(), func(o *broker.Options) {
		o.Limits.MaxSubscriptions, o.Limits.MaxControlSize, o.Limits.MaxControlRate = 100, 1000, 1000
		// Held messages are handed over at no fixed moment.
		o.Meaning = catalogue.Settings{Open: []string{"kitchen/#"}, MaxTopics: 100, MaxAutoTopics: 4, MaxPhrases: 3}
	})
	b.Controller = control.NewService(b.Broker, nil, node{})
	clients := map[[2]string]*client{}
	run := func(tenant string, s step) {
		key := [2]string{tenant, s.client}
		if clients[key] == nil {
			clients[key] = &client{t: t, broker: b, tenant: tenant, id: s.client}
		}
		c := clients[key]
		if c.ClientHandle == nil {
			c.connect(nil, false)
		}
		s.run(c)
		if c.ClientHandle != nil {
			c.Flush()
		}
	}
	for i, s := range steps {
		for other, theirs := range others {
			run(other, theirs[i])
		}
		run(name, s)
	}
	got := map[string][]string{}
	for key, c := range clients {
		if key[0] == name {
			got[c.id] = c.link.lines()
		}
	}
	for _, c := range clients {
		c.leave()
	}
	return got
}

type node struct{ control.Node }

func (node) Matcher() (none control.Matcher) { return none }

type client struct {
	broker.ClientHandle
	t          *testing.T
	broker     *brokertest.Broker
	tenant, id string
	link       recorder
}

func (c *client) note(answer broker.SubAck, err error) {
	c.link.add(fmt.Sprintf("%v %s %v", answer.Codes, answer.Cause, err))
}

// connect returns once the session's backlog has been sent.
func (c *client) connect(will *message.Will, cleanStart bool) {
	request := broker.ConnectRequest{ClientID: c.id, CleanStart: cleanStart, Expiry: 3600, Will: will, ReceiveMaximum: 1000}
	handle, err := tenant.Accept(c.t.Context(), c.broker.Broker, c.tenant, request, &c.link)
	st.Must(c.t, err)
	c.ClientHandle = handle
	c.link.add(fmt.Sprint("> connect ", c.ConnAck()))
	c.Start()
	c.awaitBacklog()
}

func (c *client) awaitBacklog() {
	st.Eventually(c.t, "the backlog is sent", func() bool {
		c.Flush()
		own := c.broker.Inspect.Clients(inspect.ClientQuery{Limit: 100, Matches: func(_ virtualtopic.Client, connected bool) bool { return connected }})
		return !slices.ContainsFunc(own.Items, func(v inspect.ClientView) bool { return v.Queued > v.Unacknowledged })
	})
}

// leave acknowledges what it has been sent, and then loses the connection.
func (c *client) leave() {
	if c.ClientHandle != nil {
		for _, packetID := range c.link.takeUnacknowledged() {
			c.Acknowledged(packetID)
		}
		c.Close(broker.Disconnect{})
		c.ClientHandle = nil
	}
}

func (c *client) publish(name string, m message.Message, responseTopic string) {
	c.link.add(fmt.Sprintf("> publish %s %s", name, m.Payload))
	p := &message.Publish{Name: []byte(name), Message: m}
	if responseTopic != "" {
		p.ResponseTopic = []byte(responseTopic)
		p.Properties, _ = wire.PassThrough{ResponseTopic: responseTopic}.Encode()
	}
	receipt, err := c.Publish(p)
	c.note(broker.SubAck{Codes: []message.Code{receipt.Code}, Cause: receipt.Cause}, err)
}

func (c *client) subscribe(filter string, qos message.QoS, when string) {
	c.link.add(fmt.Sprintf("> subscribe %s %s", filter, when))
	var settings []message.UserProperty
	if when != "" {
		settings = []message.UserProperty{{Key: "when", Value: when}}
	}
	st.Must(c.t, c.Subscribe([]message.Subscription{{Filter: filter, QoS: qos}}, settings, func(ack broker.SubAck) { c.note(ack, nil) }))
}

// A recorder is a link that writes down what it is sent.
type recorder struct {
	brokertest.Link
	mu             sync.Mutex
	all            []string
	unacknowledged []uint16
}

func (r *recorder) add(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all = append(r.all, line)
}

func (r *recorder) lines() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.all)
}

func (r *recorder) takeUnacknowledged() (packetIDs []uint16) {
	r.mu.Lock()
	defer r.mu.Unlock()
	packetIDs, r.unacknowledged = r.unacknowledged, nil
	return packetIDs
}

func (r *recorder) Push(e *message.Envelope, m *message.Message, out *session.Flusher) session.Outcome {
	return r.Send(e, m, 0, false, out)
}

func (r *recorder) Send(e *message.Envelope, m *message.Message, packetID uint16, dup bool, _ *session.Flusher) session.Outcome {
	r.add(fmt.Sprintf("message %s %s qos=%d retain=%t dup=%t %q", e.Name, m.Payload, e.QoS, e.Retain, dup, m.Properties))
	r.mu.Lock()
	defer r.mu.Unlock()
	if packetID != 0 {
		r.unacknowledged = append(r.unacknowledged, packetID)
	}
	return session.Sent
}

func (*recorder) Pace(time.Duration, int)                                    {}
func (*recorder) Release(uint16, storage.Ticket, *session.Flusher)           {}
func (*recorder) Answer(wire.Kind, uint16, broker.Receipt, *session.Flusher) {}
