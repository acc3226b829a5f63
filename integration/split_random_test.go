package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

var (
	poolSeed  = flag.Uint64("pool-seed", 1, "the seed of TestPoolsUnderRandomFaults")
	poolSteps = flag.Int("pool-steps", 60, "how long TestPoolsUnderRandomFaults is")
)

// A manualMember is a consumer that reads only when it is told to.
type manualMember struct {
	login h.Login
	qos   byte
	// unreleased has the packet IDs of the QoS 2 exchanges that it has begun.
	unreleased map[uint16]bool

	// These are for one connection.
	client  *h.Client
	unacked []h.Packet
	latest  map[string]int // by topic
	// Only messages below mayBeLate can have been with another member, and so come out of order.
	mayBeLate int
}

// A groupTrial puts one split or $share group through random steps.
type groupTrial struct {
	t       *testing.T
	b       *h.Broker
	random  *rand.Rand
	filter  string
	rule    string // of a split, with a gap for its weights
	members []*manualMember

	op, mourner *h.Client
	killed      bool
	published   int
	packets     int          // how many PUBLISH packets the members have read
	finished    map[int]bool // acknowledged at QoS 1, or received at QoS 2
	spent       map[int]bool // received at QoS 2
}

func TestPoolsUnderRandomFaults(t *testing.T) {
	t.Parallel()
	for i, kind := range []struct{ name, filter, rule string }{
		{"split", orders, `{"topic":"orders/#","weights":{%s}}`},
		{"sticky", orders, `{"topic":"orders/#","weights":{%s},"sticky":"topic"}`},
		{"share", "$share/g/" + orders, ""},
	} {
		t.Run(kind.name, func(t *testing.T) {
			t.Parallel()
			p := &groupTrial{
				t: t, b: h.Start(t, h.Options{}), random: rand.New(rand.NewPCG(*poolSeed, uint64(i))),
				filter: kind.filter, rule: kind.rule, finished: map[int]bool{}, spent: map[int]bool{},
			}
			p.begin()
			for range *poolSteps {
				p.step()
			}
			p.audit()
		})
	}
}

func (p *groupTrial) begin() {
	for i := range 6 {
		login := h.Login{ID: fmt.Sprint("m", i), Resume: i%2 == 1, Version: h.V311}
		p.members = append(p.members, &manualMember{login: login, qos: byte(1 + i/2%2), unreleased: map[uint16]bool{}})
	}
	p.connectHelpers()
	p.setWeights(1)
	p.join(p.members[1]) // its persistent session makes the pool outlast a crash
}

func (p *groupTrial) connectHelpers() {
	p.op, p.mourner = p.b.Connect(h.Login{}), p.b.Connect(h.Login{}).Subscribe(1, "gone")
}

func (p *groupTrial) step() {
	m, roll := p.members[p.random.IntN(len(p.members))], p.random.IntN(100)
	p.t.Logf("after %d messages, the roll is %d for %s, connected: %t", p.published, roll, m.login.ID, m.client != nil)
	switch {
	case roll < 2:
		p.audit()
	case roll < 6:
		p.restart()
	case roll < 12:
		p.setWeights(0)
	case roll < 35:
		p.publish()
	case m.client == nil:
		p.join(m)
	case roll < 65:
		p.leave(m)
	default:
		for range 1 + p.random.IntN(5) {
			p.read(m)
			p.acknowledge(m, p.random.IntN(len(m.unacked)+1))
		}
	}
}

func (p *groupTrial) setWeights(least int) {
	if p.rule == "" {
		return
	}
	weights, sure := make([]string, len(p.members)), p.random.IntN(len(p.members))
	for i, m := range p.members {
		weight := least + p.random.IntN(3)
		if i == sure {
			weight++
		}
		weights[i] = fmt.Sprintf("%q:%d", m.login.ID, weight)
	}
	p.op.MustControl("split", fmt.Sprintf(p.rule, strings.Join(weights, ",")))
}

func (p *groupTrial) publish() {
	// The long payloads make subqueues overflow to disk.
	padding := strings.Repeat(".", []int{0, 0, 4000}[p.random.IntN(3)])
	messages := h.Numbered(h.Message{Payload: padding}, p.published, p.published+1+p.random.IntN(200))
	for i := range messages {
		messages[i].Topic, messages[i].QoS = fmt.Sprint("orders/", p.random.IntN(8)), byte(1+p.random.IntN(2))
	}
	p.op.PublishAll(messages)
	p.published += len(messages)
}

func (p *groupTrial) join(m *manualMember) {
	m.login.Version, m.login.Props, m.login.Will = h.V311, nil, nil
	if p.random.IntN(3) > 0 {
		m.login.Version, m.login.Props = h.V5, h.Props{h.ReceiveMaximum.Int(1 + p.random.IntN(60))}
	}
	if p.random.IntN(2) == 0 && !m.losesWhatIsUnread() {
		m.login.Will = &h.Message{Topic: "gone", Payload: fmt.Sprint(p.random.Uint64()), QoS: 1}
	}
	m.unacked, m.latest, m.mayBeLate = nil, map[string]int{}, p.published
	if !m.login.Resume {
		m.unreleased, m.mayBeLate = map[uint16]bool{}, 0
	}
	m.client = p.b.Connect(m.login).Subscribe(m.qos, p.filter)
}

// losesWhatIsUnread is true since MQTT lets no other member have a QoS 2 message that was sent.
func (m *manualMember) losesWhatIsUnread() bool { return m.qos == 2 && !m.login.Resume }

// leave returns once the broker knows of it.
func (p *groupTrial) leave(m *manualMember) {
	if m.login.Will != nil {
		m.client.Drop()
		p.mourner.ReceiveUntil(m.login.Will.Payload)
	} else {
		m.client.Disconnect()
		for _, packet := range m.client.Unread() {
			if packet.Kind == h.PUBLISH {
				p.note(m, packet)
			}
		}
	}
	if m.client = nil; m.losesWhatIsUnread() {
		// Until the next commit, a crash would leave the store believing that its next messages were sent.
		p.op.Retain("commit", "x")
	}
	for _, other := range p.members {
		other.mayBeLate = p.published
	}
}

func (p *groupTrial) restart() {
	for _, m := range p.members {
		if m.client != nil && m.losesWhatIsUnread() {
			p.leave(m)
		}
		m.client = nil
	}
	if p.random.IntN(3) == 0 {
		p.b.Restart()
	} else {
		p.killed = true
		p.b.Crash()
	}
	p.connectHelpers()
}

// read takes all that the broker has sent so far.
func (p *groupTrial) read(m *manualMember) {
	m.client.Send(h.Frame(h.PINGREQ, 0))
	for packet := m.client.Expect(); packet.Kind != h.PINGRESP; packet = m.client.Expect() {
		if packet.Kind == h.PUBREL {
			delete(m.unreleased, packet.ID)
			m.client.Send(h.Ack(h.PUBCOMP, packet.ID))
		} else {
			p.note(m, packet)
		}
	}
}

func (p *groupTrial) note(m *manualMember, packet h.Packet) {
	n := packet.Number()
	p.packets++
	if m.unacked = append(m.unacked, packet); packet.QoS == 2 && m.unreleased[packet.ID] {
		if !p.spent[n] {
			p.t.Fatalf("%s would take %d for a repeat, since its packet ID is not released", m.login.ID, n)
		}
		return
	}
	if p.spent[n] {
		p.t.Fatalf("%s got %d, which had been delivered at QoS 2", m.login.ID, n)
	}
	if latest := m.latest[packet.Topic]; n < latest && n >= m.mayBeLate {
		p.t.Fatalf("%s got %d after %d on %s", m.login.ID, n, latest, packet.Topic)
	}
	if m.latest[packet.Topic] = max(m.latest[packet.Topic], n); packet.QoS == 2 {
		m.unreleased[packet.ID], p.spent[n], p.finished[n] = true, true, true
	}
}

func (p *groupTrial) acknowledge(m *manualMember, count int) {
	var acks [][]byte
	for _, packet := range m.unacked[:count] {
		p.finished[packet.Number()] = true
		acks = append(acks, h.Ack([]h.Kind{1: h.PUBACK, 2: h.PUBREC}[packet.QoS], packet.ID))
	}
	m.client.Send(acks...)
	m.unacked = m.unacked[count:]
}

// audit has everyone leave and come back, and requires that all arrives, and just what was said to wait.
func (p *groupTrial) audit() {
	for _, m := range p.members {
		if m.client != nil {
			p.leave(m)
		}
	}
	p.setWeights(1)
	counts := func() countedRule { return countedRule{} }
	if p.rule != "" {
		counts = func() countedRule { return countedRules(p.t, p.op)[0] }
	}
	expected := p.packets + counts().Waiting
	work := func(m *manualMember) {
		p.read(m)
		p.acknowledge(m, len(m.unacked))
	}
	for _, m := range p.members {
		p.join(m)
		work(m)
	}
	defer func() {
		if missing := slices.DeleteFunc(countTo(p.published), func(n int) bool { return p.finished[n] }); len(missing) > 0 {
			p.t.Logf("%d messages are missing, first %v", len(missing), missing[:min(len(missing), 20)])
		}
	}()
	h.Eventually(p.t, "every acknowledged message to arrive", func() bool {
		for range 20 {
			for _, m := range p.members {
				work(m)
			}
		}
		return len(p.finished) == p.published && counts().Waiting == 0
	})
	if p.rule != "" {
		h.Equal(p.t, "packets received in all", p.packets, expected)
		// A crash forgets the last second's deliveries.
		if got := counts().Accepted; !p.killed && got != p.published {
			p.t.Fatalf("%d were accepted, want %d", got, p.published)
		}
	}
}
