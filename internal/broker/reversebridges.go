package broker

import (
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/broker/remotes"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/virtualtopic"
)

// answerTimeout is how long a bridge's first SUBSCRIBE or UNSUBSCRIBE waits to learn whether it is a remote's. Mosquitto
// sends its retained values right behind those, and they would otherwise come here twice.
const answerTimeout = 500 * time.Millisecond

// bridgeQuestions finds the clients that are the bridges of remotes. A client that says that it is a bridge is
// sent an outlet.BridgeQuestion, which its broker publishes. If a link then receives that, the client is its remote's.
type bridgeQuestions struct {
	mu sync.Mutex
	// byText has the connected clients that have a question, by its text.
	byText map[string]*Client
	// listening is how many links could receive an answer.
	listening int
}

// A bridgeQuestion is that for one connection. Nobody else can guess its text.
type bridgeQuestion struct {
	text     string
	answered chan struct{}
	asked    time.Time // zero if no link was listening
}

// saysBridge reports whether a CONNECT is that of a Mosquitto bridge.
func saysBridge(request ConnectRequest) bool {
	return request.Bridge || request.Will != nil && virtualtopic.IsBridgeState(request.Will.Topic)
}

// askIfBridge puts the question to a client, once, if it has said that it is a bridge. In MQTT 5 that takes a subscription
// with No Local and Retain As Published.
func (c *Client) askIfBridge(subs []message.Subscription) {
	b := c.broker
	c.isBridge = c.isBridge || slices.ContainsFunc(subs, func(sub message.Subscription) bool { return sub.NoLocal && sub.RetainAsPublished })
	if !c.isBridge || c.question != nil || c.Tenant() != "" || b.router.IsLink(c.ID) {
		return
	}
	c.question = &bridgeQuestion{text: outlet.BridgeQuestion + rand.Text(), answered: make(chan struct{}, 1)}
	if b.questions.add(c) {
		c.question.asked = time.Now()
		c.sendQuestion()
	}
}

// awaitAnswer does not wait in a cluster's follower, where that would hold up the node's other clients.
func (c *Client) awaitAnswer(subs []message.Subscription) {
	c.askIfBridge(subs)
	isLink := slices.ContainsFunc(subs, func(sub message.Subscription) bool { return remotes.LinkID(sub) != "" })
	if q := c.question; q != nil && !q.asked.IsZero() && c.Node == "" && !isLink && !c.broker.router.IsReverseBridge(c.ID) {
		wait.For(q.answered, time.Until(q.asked.Add(answerTimeout)))
		q.asked = time.Time{}
	}
}

// sendQuestion may be called from any goroutine.
func (c *Client) sendQuestion() {
	var pub session.Publication
	defer pub.Out.Flush()
	pub.Begin(nil, &message.Message{Payload: []byte(c.question.text)})
	c.Session.Deliver(&message.Envelope{Name: virtualtopic.Brokers + c.broker.identity, Via: message.Via{Lent: true}}, &pub)
}

// add reports whether any link is listening.
func (qs *bridgeQuestions) add(c *Client) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if qs.byText == nil {
		qs.byText = map[string]*Client{}
	}
	qs.byText[c.question.text] = c
	return qs.listening > 0
}

func (qs *bridgeQuestions) remove(c *Client) {
	if c.question != nil {
		qs.mu.Lock()
		defer qs.mu.Unlock()
		delete(qs.byText, c.question.text)
	}
}

// listen changes the number of links that listen, and lists the clients.
func (qs *bridgeQuestions) listen(links int) []*Client {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.listening += links
	return slices.Collect(maps.Values(qs.byText))
}

func (qs *bridgeQuestions) find(text string) *Client {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.byText[text]
}

func (in *inbound) AskBridges() (clientIDs []string) {
	in.listens = true
	for _, c := range in.broker.questions.listen(1) {
		c.sendQuestion()
		clientIDs = append(clientIDs, c.ID)
	}
	return clientIDs
}

func (in *inbound) Answered(question string, learn func(clientID string)) {
	if c := in.broker.questions.find(question); c != nil {
		learn(c.ID)
		wait.Wake(c.question.answered)
	}
}

func (in *inbound) ExpectFromReverseBridge(localTopic string, payload []byte) {
	in.traffic.ExpectEcho(localTopic, payload)
}

func (in *inbound) IsLinkedBack() bool { return in.broker.router.IsLinkedBack(in.Remote) }

func (in *inbound) ReverseWrites() []string { return in.traffic.TakeWrites() }

func (in *inbound) Close() {
	if in.Planner.Close(); in.listens {
		in.broker.questions.listen(-1)
	}
}
