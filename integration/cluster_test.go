package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestClusterIsOneBroker(t *testing.T) {
	t.Parallel()
	c := prepareTestCluster(t, h.Options{Config: twoOpenTopics}).startAll()
	leader, follower, other := c.roles()
	for name, check := range map[string]func(t *testing.T, leader, follower, other *h.Broker){
		"delivery": deliveryAcrossNodes, "rules": rulesAcrossNodes, "sessions": sessionsAcrossNodes, "pools": poolsAcrossNodes,
	} {
		t.Run(name, func(t *testing.T) { check(t, leader.For(t), follower.For(t), other.For(t)) })
	}

	t.Run("seeing", func(t *testing.T) {
		follower := follower.For(t)
		other.For(t).Connect(h.Login{ID: "seen"}).Subscribe(0, "seen/#").Pub("unheard/of", "1")
		wantExit(t, follower.CLI("cluster"), 0, "n0", "n1", "n2", "leader", "follower", "healthy")
		wantExit(t, follower.CLI("clients", "--client", "seen", "--json"), 0, `"node":"`+c.name(other)+`"`)
		wantExit(t, follower.CLI("drops"), 0, "unheard/of")
		wantExit(t, follower.CLI("explain", "seen/x"), 0, "seen")
		h.Contains(t, "status", apiCall{command: "status", body: "{}"}.send(t, follower).body, `"cluster":`, `"healthy":true`)
		h.Equal(t, "a refusal over HTTP", apiCall{command: "forward", body: `{"from":"a/#"}`}.send(t, follower).status, http.StatusBadRequest)
		h.Contains(t, "metrics", httpGet(t, follower, "/metrics").body, "vtmq_")
	})

	t.Run("console", func(t *testing.T) {
		other.For(t).Connect(h.Login{ID: "shown"})
		page := openConsole(t, follower.URL("http"))
		page.visit("clients")
		page.waitText("shown", "at "+c.name(other))
		page.visit("cluster")
		page.waitText("n0", "n1", "n2", "Leader", "Follower")
		page.click("Drain " + c.name(other))
		page.waitText("will take no new clients")
		page.click("Drain")
		page.waitText("Drained")
		other.Kill()
		page.waitText("Down", "The cluster is degraded")
	})
}

func deliveryAcrossNodes(t *testing.T, leader, follower, other *h.Broker) {
	nodes := []*h.Broker{leader, follower, other}
	var subscribers []*h.Client
	for i, node := range nodes {
		subscribers = append(subscribers, node.Connect(h.Login{Version: h.Versions[i]}).Subscribe(2, "odd/#", "odd/+"))
	}
	for _, node := range nodes {
		publisher := node.Connect(h.Login{})
		var want []string
		for i, topic := range []string{"odd/a b", "odd/a.b.>", "odd//", "odd/温度/*", "odd", "odd/" + strings.Repeat("x", 2000)} {
			m := h.Message{Topic: topic, Payload: fmt.Sprint(i), QoS: byte(i % 3)}
			publisher.MustPublish(m)
			want = append(want, m.Line())
		}
		for _, subscriber := range subscribers {
			subscriber.WantUnordered(want...)
		}
	}

	large := h.Message{
		Topic: "large", Payload: strings.Repeat("0123456789", 300_000), QoS: 2, Retain: true,
		Props: h.Props{h.User("line", " with spaces "), h.ResponseTopic.Str("answers"), h.CorrelationData.Str("\x00\xff")},
	}
	live := other.Connect(h.Login{}).Subscribe(2, "large")
	follower.Connect(h.Login{}).MustPublish(large)
	for _, got := range []h.Packet{live.Receive(), leader.Connect(h.Login{}).Subscribe(1, "large").Receive()} {
		h.Equal(t, "the large payload is whole", got.Payload == large.Payload, true)
		for _, prop := range large.Props {
			h.EqualSlices(t, "a property", got.Props.All(prop.ID), h.Props{prop})
		}
	}
	small := other.Connect(h.Login{Props: h.Props{h.MaximumPacketSize.Int(1000)}}).Subscribe(1, "large")
	small.Want()
}

func rulesAcrossNodes(t *testing.T, leader, follower, other *h.Broker) {
	first, second := follower.Connect(h.Login{}), other.Connect(h.Login{})
	oldName, newName := leader.Connect(h.Login{}).Subscribe(1, "old/#"), follower.Connect(h.Login{}).Subscribe(1, "new/#")
	id := first.MustControl("forward", `{"from":"old/#","to":"new/#"}`).ID
	second.Pub("old/x", "1")
	oldName.Want("old/x 1")
	newName.Want("new/x 1")
	wantExit(t, other.CLI("history"), 0, "old/#")
	removeRule(second, id)
	first.Pub("old/x", "2")
	newName.Want()

	for i := range 10 {
		a, b := fmt.Sprint("a", i), fmt.Sprint("b", i)
		for op, request := range map[*h.Client]string{first: fields("from", a, "to", b), second: fields("from", b, "to", a)} {
			op.Send(h.Message{Topic: "$ctrl/forward", Payload: request, QoS: 1}.Encode(h.V5, op.NextID()))
		}
		one, two := h.ParseReply(t, first.Receive().Payload), h.ParseReply(t, second.Receive().Payload)
		if one.OK == two.OK || !strings.Contains(one.Error+two.Error, "loop") {
			t.Fatalf("two halves of a loop got %+v and %+v", one, two)
		}
		first.Expect(h.PUBACK)
		second.Expect(h.PUBACK)
	}

	sensors := leader.Connect(h.Login{}).Subscribe(1, "sensors/#")
	follower.Connect(h.Login{ID: "d7"}).Pub("$me", warm)
	other.Connect(h.Login{ID: "d7"}).Pub("$me", "7") // with no words, only the learned bind can place it
	sensors.Want(temperatureTopic+" "+warm, temperatureTopic+" 7")
	op := newCatalogueClient(t, other, h.Login{})
	op.wantLearned("d7 $me " + temperatureTopic)
	op.wantTopics("sensors/#", humidityTopic, temperatureTopic)
}

func sessionsAcrossNodes(t *testing.T, leader, follower, other *h.Broker) {
	const rcTakenOver = 0x8E
	login, queue := h.Login{ID: "roamer", Resume: true}, h.Message{Topic: "queue", QoS: 1, Payload: strings.Repeat("x", 1000)}
	follower.Connect(login).Subscribe(1, "queue").Disconnect()
	publisher := leader.Connect(h.Login{})
	publisher.PublishAll(h.Numbered(queue, 0, 600))
	moved := other.Connect(login)
	h.Equal(t, "session present", moved.Connack.SessionPresent, true)
	moved.WantNumbers(0, 600)
	moved.Want()

	publisher.Pub("queue", "unacknowledged")
	moved.Expect(h.PUBLISH)
	again := follower.Connect(login)
	wantReason(t, "the older connection", moved.WaitClosed(), rcTakenOver)
	again.Want("queue unacknowledged")

	observer := other.Connect(h.Login{}).Subscribe(1, "wills")
	follower.Connect(h.Login{Will: &h.Message{Topic: "wills", Payload: "polite"}}).Disconnect()
	follower.Connect(h.Login{Will: &h.Message{Topic: "wills", Payload: "abrupt"}}).Drop()
	h.Equal(t, "the will", observer.Receive().Payload, "abrupt")
}

func poolsAcrossNodes(t *testing.T, leader, follower, other *h.Broker) {
	publisher := other.Connect(h.Login{})
	splitOrders(publisher, `{"w0":1,"w1":1,"w2":2}`)
	var workers, members []*h.Client
	for i, node := range []*h.Broker{leader, follower, other} {
		workers = append(workers, worker(node, fmt.Sprint("w", i)))
		members = append(members, node.Connect(h.Login{}).Subscribe(1, "$share/g/jobs"))
	}
	publisher.PublishAll(slices.Concat(orderRange(1, 0, 60), h.Numbered(h.Message{Topic: "jobs", QoS: 1}, 0, 60)))
	for _, pool := range []struct {
		clients []*h.Client
		shares  []int
	}{{workers, []int{15, 15, 30}}, {members, []int{20, 20, 20}}} {
		seen := map[int]bool{}
		for i, client := range pool.clients {
			got := client.Drain()
			h.Equal(t, "a member's share", len(got), pool.shares[i])
			for _, p := range got {
				seen[p.Number()] = true
			}
		}
		h.Equal(t, "different messages", len(seen), 60)
	}
}
