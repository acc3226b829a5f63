package vtmq_test

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq"
	h "github.com/vtmq/vtmq/integration/harness"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// A journal has the events that the hooks of all nodes have seen, by client ID.
type journal struct {
	mu     sync.Mutex
	events map[string][]string
}

func (j *journal) add(cl *mqtt.Client, format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events[cl.ID] = append(j.events[cl.ID], fmt.Sprintf(format, args...))
}

// await returns a client's events, once one of them starts with prefix.
func (j *journal) await(t *testing.T, clientID, prefix string) (events []string) {
	t.Helper()
	h.Eventually(t, clientID+": "+prefix, func() bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		events = slices.Clone(j.events[clientID])
		return slices.ContainsFunc(events, func(event string) bool { return strings.HasPrefix(event, prefix) })
	})
	return events
}

// A scriptedHook is written as one for stock mochi would be. It notes what it sees, and acts on certain words.
type scriptedHook struct {
	mqtt.HookBase
	*journal
}

func (*scriptedHook) Provides(event byte) bool {
	return slices.Contains([]byte{
		mqtt.OnConnect, mqtt.OnSessionEstablish, mqtt.OnSessionEstablished, mqtt.OnDisconnect, mqtt.OnSubscribe, mqtt.OnSubscribed,
		mqtt.OnUnsubscribe, mqtt.OnUnsubscribed, mqtt.OnPublish, mqtt.OnPublished, mqtt.OnWill, mqtt.OnWillSent,
	}, event)
}

func (s *scriptedHook) OnConnect(cl *mqtt.Client, pk packets.Packet) error {
	switch cl.ID {
	case "banned":
		return packets.ErrBanned
	case "panics":
		panic("in OnConnect")
	case "renamed":
		cl.ID = "tenant-renamed"
	}
	s.add(cl, "connect %s %s", cl.Properties.Username, pk.Connect.Password)
	return nil
}

func (s *scriptedHook) OnSessionEstablish(cl *mqtt.Client, _ packets.Packet) { s.add(cl, "establish") }
func (s *scriptedHook) OnSessionEstablished(cl *mqtt.Client, _ packets.Packet) {
	s.add(cl, "established")
}

func (s *scriptedHook) OnDisconnect(cl *mqtt.Client, err error, expire bool) {
	s.add(cl, "disconnect %v %t", err, expire)
}

func (*scriptedHook) OnSubscribe(_ *mqtt.Client, pk packets.Packet) packets.Packet {
	if pk.Filters[0].Filter = strings.Replace(pk.Filters[0].Filter, "short/", "long/", 1); pk.Filters[0].Filter == "emptied" {
		pk.Filters = nil
	}
	return pk
}

func (s *scriptedHook) OnUnsubscribe(cl *mqtt.Client, pk packets.Packet) packets.Packet {
	return s.OnSubscribe(cl, pk)
}

func (s *scriptedHook) OnSubscribed(cl *mqtt.Client, pk packets.Packet, codes []byte) {
	if len(pk.Filters) > 0 {
		s.add(cl, "subscribed %s %v", pk.Filters[0].Filter, codes)
	}
}

func (s *scriptedHook) OnUnsubscribed(cl *mqtt.Client, pk packets.Packet) {
	for _, f := range pk.Filters {
		s.add(cl, "unsubscribed %s", f.Filter)
	}
}

func (*scriptedHook) OnPublish(cl *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
	switch string(pk.Payload) {
	case "change":
		pk.TopicName, pk.Payload = pk.TopicName+"/changed", []byte("changed")
		pk.Properties.User = append(pk.Properties.User, packets.UserProperty{Key: "by", Val: cl.ID})
	case "break":
		pk.TopicName = "#"
	case "reject":
		return pk, packets.ErrRejectPacket
	case "code":
		return pk, packets.ErrPayloadFormatInvalid
	case "fail":
		return pk, errors.New("the database's password is wrong")
	case "ignore":
		return pk, packets.CodeSuccessIgnore
	case "panic":
		panic("in OnPublish")
	case "stop":
		cl.Stop(packets.ErrAdministrativeAction)
	}
	return pk, nil
}

func (s *scriptedHook) OnPublished(cl *mqtt.Client, pk packets.Packet) {
	s.add(cl, "published %s %s", pk.TopicName, pk.Payload)
}

func (*scriptedHook) OnWill(cl *mqtt.Client, will mqtt.Will) (mqtt.Will, error) {
	if string(will.Payload) == "panic" {
		panic("in OnWill")
	}
	will.Payload = fmt.Appendf(nil, "%s of %s", will.Payload, cl.Properties.Username)
	return will, nil
}

func (s *scriptedHook) OnWillSent(cl *mqtt.Client, pk packets.Packet) {
	s.add(cl, "will %s", pk.Payload)
}

// A deployment is two servers of one cluster, or one server twice. Each has the ledger and a scriptedHook.
type deployment struct {
	a, b *vtmq.Server
	*journal
}

func (d *deployment) hooks() []mqtt.HookLoadConfig {
	return []mqtt.HookLoadConfig{ledger(), {Hook: &scriptedHook{journal: d.journal}}}
}

func TestHooksOnOneServer(t *testing.T) {
	t.Parallel()
	d := &deployment{journal: &journal{events: map[string][]string{}}}
	d.a = serve(t, testOptions(t), d.hooks()...)
	d.b = d.a
	d.test(t)
}

func TestHooksOnACluster(t *testing.T) {
	if t.Parallel(); testing.Short() {
		t.Skip("an election takes seconds")
	}
	d := &deployment{journal: &journal{events: map[string][]string{}}}
	var addresses []string
	var sockets []net.Listener
	for range 3 {
		socket, err := net.Listen("tcp", "127.0.0.1:0")
		st.Must(t, err)
		sockets, addresses = append(sockets, socket), append(addresses, socket.Addr().String())
	}
	nodes, served := map[string]*vtmq.Server{}, make(chan error, 3)
	for i, address := range addresses {
		o := testOptions(t)
		o.Cluster = &vtmq.Cluster{Name: fmt.Sprint("n", i), Listen: address, Peers: slices.Delete(slices.Clone(addresses), i, i+1), Secret: "a test's secret"}
		node := newServer(t, o, d.hooks()...)
		nodes[o.Cluster.Name] = node
		st.Must(t, sockets[i].Close())
		go func() { served <- node.Serve() }()
	}
	for range nodes {
		st.Must(t, <-served)
	}
	var leader string
	h.Eventually(t, "every node to reach the leader", func() bool {
		for _, node := range nodes {
			reply, err := node.Run(vtmq.CmdCluster, vtmq.Request{})
			if err != nil || !reply.Cluster.Available {
				return false
			}
			leader = reply.Cluster.Leader
		}
		return true
	})
	// The clients use the two followers, so that nothing works only because it is near the leader.
	for name, node := range nodes {
		if name != leader {
			d.a, d.b = node, d.a
		}
	}
	d.test(t)
}

func (d *deployment) test(t *testing.T) {
	t.Run("logins", d.testLogins)
	t.Run("events of a connection", d.testEvents)
	t.Run("changed and rejected publishes", d.testPublishes)
	t.Run("writing", d.testWriting)
	t.Run("reading", d.testReading)
	t.Run("ways around the ACL", d.testWaysAround)
	t.Run("wills", d.testWills)
	t.Run("in process", d.testInProcess)
}

func (d *deployment) testLogins(t *testing.T) {
	for login, want := range map[*h.Login]byte{
		{ID: "c", User: "ann", Password: "guess"}: badLogin,
		{ID: "c"}:                 badLogin,
		new(as("ann", "banned")):  packets.ErrBanned.Code,
		new(as("ann", "panics")):  notAuthorized,
		new(as("ann", "renamed")): 0,
	} {
		h.Equal(t, fmt.Sprint("the code for ", *login), dial(t, d.a).Connect(*login).Code, want)
	}
	clients := run(t, d.b, vtmq.CmdClients, vtmq.Request{Search: "renamed"}).Clients
	h.Equal(t, "the client", clients[0].ID+" "+clients[0].User, "tenant-renamed ann")
}

func (d *deployment) testEvents(t *testing.T) {
	c := connect(t, d.a, as("ann", "events")).Subscribe(1, "short/a")
	c.Subscribe(0, "other")
	c.Pub("long/a", "1")
	h.Equal(t, "received", c.Receive().Line(), "long/a 1")
	h.Equal(t, "the UNSUBACK", c.Unsubscribe("short/a").Code, 0)
	c.Disconnect()
	h.EqualSlices(t, "events", d.await(t, "events", "unsubscribed other"), []string{
		"connect ann ann-pw", "establish", "established", "subscribed long/a [1]", "subscribed other [0]", "published long/a 1",
		"unsubscribed long/a", "disconnect <nil> true", "unsubscribed other",
	})

	old := connect(t, d.a, as("ann", "twice"))
	connect(t, d.b, as("ann", "twice"))
	old.WaitClosed()
	old.Drop()
	d.await(t, "twice", "disconnect "+packets.ErrSessionTakenOver.Reason)

	stopped := connect(t, d.a, as("ann", "stopped"))
	stopped.MustPublish(h.Message{Topic: "t", Payload: "stop"})
	stopped.WaitClosed()
}

func (d *deployment) testPublishes(t *testing.T) {
	sub, pub := connect(t, d.b, as("ann", "p-sub")).Subscribe(2, "p/#"), connect(t, d.a, as("ann", "p-pub"))
	pub.MustPublish(h.Message{Topic: "p", Payload: "change", QoS: 2, Props: h.Props{h.ResponseTopic.Str("back"), h.User("k", "v")}})
	got := sub.Receive()
	h.Equal(t, "the message", fmt.Sprint(got.Line(), " ", got.QoS, " ", got.Props.Text(h.ResponseTopic)), "p/changed changed 2 back")
	h.EqualSlices(t, "its user properties", got.Props.All(h.UserProperty), h.Props{h.User("k", "v"), h.User("by", "p-pub")})

	for payload, want := range map[string]byte{"reject": rejected, "fail": rejected, "panic": rejected, "break": rejected, "code": 0x99, "ignore": 0} {
		pub.MustPublish(h.Message{Topic: "p", Payload: payload, Retain: true})
		for _, qos := range []byte{1, 2} {
			ack := pub.Publish(h.Message{Topic: "p", Payload: payload, QoS: qos})
			if h.Equal(t, "the code for "+payload, ack.Code, want); strings.Contains(ack.Props.Text(h.ReasonString), "password") {
				t.Error("the client was told a hook's own error")
			}
		}
	}
	pub.MustPublish(h.Message{Topic: "$SYS/refused", Payload: "by the broker"})

	// A rejection is answered in its turn, though the message before it has to be stored first.
	pub.Send(h.Message{Topic: "p", Payload: "last", QoS: 1}.Encode(h.V5, 101), h.Message{Topic: "p", Payload: "reject", QoS: 1}.Encode(h.V5, 102))
	h.EqualSlices(t, "acknowledged", []uint16{pub.Expect(h.PUBACK).ID, pub.Expect(h.PUBACK).ID}, []uint16{101, 102})
	sub.Want("p last")
	h.EqualSlices(t, "OnPublished", d.await(t, "p-pub", "published p last")[3:],
		[]string{"published p/changed changed", "published p ignore", "published p ignore", "published p ignore", "published p last"})
}

func (d *deployment) testWriting(t *testing.T) {
	sub, bob := connect(t, d.b, as("ann", "w-sub")).Subscribe(1, "news/#", "chat"), connect(t, d.a, as("bob", "w-bob"))
	bob.MustPublish(h.Message{Topic: "news/fake", Payload: "0"})
	h.Equal(t, "the code", bob.Publish(h.Message{Topic: "news/fake", Payload: "1", QoS: 1}).Code, notAuthorized)
	bob.Pub("chat", "2")
	sub.Want("chat 2")
	d.wantDrops(t, "w-bob", 2)
}

func (d *deployment) wantDrops(t *testing.T, clientID string, want int64) {
	t.Helper()
	h.Eventually(t, fmt.Sprint(want, " drops of ", clientID), func() bool {
		var count int64
		for _, drop := range run(t, d.a, vtmq.CmdDrops, vtmq.Request{Client: clientID, Reason: "not_authorized"}).Drops {
			count += drop.Count
		}
		return count == want
	})
}

func (d *deployment) testReading(t *testing.T) {
	ann, login := connect(t, d.a, as("ann", "r-ann")), as("bob", "r-bob")
	ann.Retain("secret/r", "retained")
	ann.Retain("open/r", "retained")
	// With room for one message, a denied one that was left unacknowledged would hold up the rest.
	login.Resume, login.Props = true, h.Props{h.ReceiveMaximum.Int(1)}
	bob := connect(t, d.b, login)
	h.EqualSlices(t, "the SUBACK", bob.TrySubscribe(2, nil, "secret/#", "+/r").Codes, []byte{notAuthorized, 2})
	bob.Want("open/r retained")
	h.EqualSlices(t, "the SUBACK with no filter allowed", bob.TrySubscribe(2, nil, "secret/#", "secret/r").Codes, []byte{notAuthorized, notAuthorized})
	h.Equal(t, "whether a SUBSCRIBE that a hook empties fails", bob.TrySubscribe(2, nil, "emptied").Codes[0] >= 0x80, true)
	h.Equal(t, "the codes for an UNSUBSCRIBE that a hook empties", len(bob.Unsubscribe("emptied").Codes), 1)

	send := func(payload string, levels ...byte) {
		for _, qos := range levels {
			ann.MustPublish(h.Message{Topic: "secret/r", Payload: payload, QoS: qos})
		}
		ann.Pub("open/r", payload)
	}
	send("live", 0, 1, 2)
	bob.Want("open/r live")
	bob.Disconnect()
	d.await(t, "r-bob", "disconnect")
	send("queued", 1, 2)
	connect(t, d.a, login).Want("open/r queued")
	d.wantDrops(t, "r-bob", 6)
}

func (d *deployment) testWaysAround(t *testing.T) {
	bob := connect(t, d.b, as("bob", "x-bob")).Subscribe(1, "$me/#")
	bob.MustControl("subscribe", `{"topic":"+/x","as":"$me/+"}`)
	publish(t, d.a, "secret/x", "1")
	publish(t, d.a, "open/x", "2")
	bob.Want("$me/open 2")
	for command, request := range map[string]string{
		"bind": `{"to":"secret/#"}`, "find": `{"text":"secret"}`, "copy": `{"from":"secret/#","to":"leak/#"}`,
	} {
		h.Contains(t, command, bob.Control(command, request).Error, "only an operator may run "+command)
	}
}

func (d *deployment) testWills(t *testing.T) {
	sub := connect(t, d.b, as("ann", "will-sub")).Subscribe(1, "+/will")
	withWill := func(clientID, topic, payload string) *h.Client {
		login := as("bob", clientID)
		login.Will = &h.Message{Topic: topic, Payload: payload, QoS: 1}
		return connect(t, d.a, login)
	}
	withWill("will-denied", "secret/will", "denied").Drop()
	withWill("will-panics", "open/will", "panic").Drop()
	d.await(t, "will-denied", "disconnect")
	d.await(t, "will-panics", "disconnect")

	withWill("will-lost", "open/will", "loss").Drop()
	h.Equal(t, "the will", sub.Receive().Line(), "open/will loss of bob")
	d.await(t, "will-lost", "will loss of bob")
	withWill("will-taken", "open/will", "takeover")
	connect(t, d.b, as("bob", "will-taken"))
	sub.Want("open/will takeover of bob")
}

func (d *deployment) testInProcess(t *testing.T) {
	st.Must(t, d.a.Publish(vtmq.Message{Topic: "secret/in", Payload: []byte("kept"), QoS: 1, Retain: true}))
	received := make(chan string, 10)
	cancel, err := d.b.Subscribe("secret/in/#", func(m vtmq.Message) { received <- fmt.Sprintf("%s %s %d %t", m.Topic, m.Payload, m.QoS, m.Retain) })
	st.Must(t, err)
	defer cancel()
	for _, qos := range []byte{0, 2, 2} {
		st.Must(t, d.a.Publish(vtmq.Message{Topic: "secret/in", Payload: []byte("change"), QoS: qos}))
	}
	h.Eventually(t, "four messages", func() bool { return len(received) == 4 })
	got := []string{<-received, <-received, <-received, <-received}
	h.EqualSlices(t, "received", slices.Sorted(slices.Values(got)), []string{
		"secret/in kept 1 true", "secret/in/changed changed 0 false", "secret/in/changed changed 1 false", "secret/in/changed changed 1 false",
	})
	h.Contains(t, "a rejected publish", fmt.Sprint(d.a.Publish(vtmq.Message{Topic: "t", Payload: []byte("reject")})), "refused by a hook")
	h.Contains(t, "a publish to $SYS", fmt.Sprint(d.a.Publish(vtmq.Message{Topic: "$SYS/x"})), "cannot publish")
}
