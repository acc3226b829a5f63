package cluster

import (
	"encoding/json"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func next[V any](t *testing.T, from <-chan V) (v V) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(30 * time.Second):
		t.Fatal("nothing came")
	}
	return v
}

// A recordingLink is a connection that notes what it is told to send.
type recordingLink chan string

func (l recordingLink) Push(e *message.Envelope, m *message.Message, out *session.Flusher) session.Outcome {
	return l.Send(e, m, 0, false, out)
}

func (l recordingLink) Send(_ *message.Envelope, _ *message.Message, packetID uint16, _ bool, _ *session.Flusher) session.Outcome {
	l <- fmt.Sprint("PUBLISH ", packetID)
	return session.Sent
}

func (l recordingLink) Release(packetID uint16, _ storage.Ticket, _ *session.Flusher) {
	l <- fmt.Sprint("PUBREL ", packetID)
}

func (l recordingLink) Answer(_ wire.Kind, packetID uint16, r broker.Receipt, _ *session.Flusher) {
	l <- fmt.Sprint("answer ", packetID, " failed ", r.Code.Failed())
}

func (recordingLink) Pace(time.Duration, int)      {}
func (recordingLink) Flush()                       {}
func (l recordingLink) Close(why *message.Refusal) { l <- why.Cause }

type queuedFrame struct {
	op   op
	body []byte
}

// A scriptedBroker is the far end of an edge's mux, played by the test.
type scriptedBroker struct {
	*mux
	t    *testing.T
	mail chan queuedFrame
}

func attachScripted(t *testing.T, e *Edge, term uint64) scriptedBroker {
	near, far := net.Pipe()
	b := scriptedBroker{newMux(far), t, make(chan queuedFrame, 100)}
	go b.run(func(o op, _ uint64, body []byte) error { //nolint:errcheck,unparam // it ends with the edge, and run fixes the signature
		b.mail <- queuedFrame{o, append([]byte{}, body...)}
		return nil
	}, func() {})
	e.attach(near, term)
	return b
}

func (b scriptedBroker) expect(o op) []byte {
	b.t.Helper()
	got := next(b.t, b.mail)
	st.Equal(b.t, "the next op", got.op, o)
	return got.body
}

func (b scriptedBroker) send(o op, body []byte) {
	b.put(o, 1, body)
	b.flush()
}

// connectOne returns an edge with one started connection, and its first leader.
func connectOne(t *testing.T) (*Edge, broker.ClientHandle, recordingLink, scriptedBroker) {
	t.Helper()
	e, link := &Edge{conns: map[uint64]*edgeConn{}, attached: make(chan struct{})}, make(recordingLink, 100)
	t.Cleanup(e.close)
	b := attachScripted(t, e, 1)
	go func() {
		<-b.mail
		b.send(opAnswer, toJSON(connAckFrame{}))
	}()
	ec, err := e.Accept(t.Context(), broker.ConnectRequest{ClientID: "c"}, link)
	st.Must(t, err)
	ec.Start()
	b.expect(opStart)
	return e, ec, link, b
}

func TestLoginsWorkUnderALeaderThatKnowsNoBans(t *testing.T) {
	t.Parallel()
	refusal := message.Refuse(message.NotAuthorized, "refused")
	for answer, refused := range map[*result]bool{{Refusal: refusal}: true, {Refusal: refusal, Reply: []byte(`{"error":"unknown command"}`)}: false} {
		e := &Edge{attached: make(chan struct{})}
		t.Cleanup(e.close)
		b := attachScripted(t, e, 1)
		go func() {
			<-b.mail
			b.send(opResult, toJSON(*answer))
		}()
		st.Equal(t, "the login is refused", e.CheckBans(t.Context(), access.Peer{}) != nil, refused)
	}
}

func TestQoS2IsSentOnceOnAConnectionThatOutlastsItsLeader(t *testing.T) {
	t.Parallel()
	e, ec, link, first := connectOne(t)
	exactlyOnce := &message.Envelope{Name: "a", QoS: message.ExactlyOnce}
	first.send(opSend, appendDelivery(nil, exactlyOnce, 7, false))
	st.Equal(t, "sent", next(t, link), "PUBLISH 7")

	second := attachScripted(t, e, 2)
	var rejoined connectFrame
	st.Must(t, json.Unmarshal(second.expect(opRejoin), &rejoined))
	st.Equal(t, "an exchange is open", rejoined.Past.MidExchange, true)
	ec.Received(7)
	second.expect(opStart)
	second.send(opSend, appendDelivery(nil, exactlyOnce, 7, true))
	second.expect(opPubrec)
	second.send(opPubrelOut, appendNumbers(nil, 7))
	second.send(opSend, appendDelivery(nil, exactlyOnce, 8, true))
	st.Equal(t, "sent", []string{next(t, link), next(t, link)}, []string{"PUBREL 7", "PUBLISH 8"})
}

func TestAPUBRELThatIsRepeatedDoesNotFail(t *testing.T) {
	t.Parallel()
	e, ec, link, _ := connectOne(t)
	_, err := ec.Released(7)
	st.Must(t, err)
	second := attachScripted(t, e, 2)
	second.expect(opRejoin)
	second.expect(opPubrelIn)
	second.send(opAnswer, encodeReceipt(broker.Receipt{Code: message.PacketIDNotFound}))
	st.Equal(t, "sent", next(t, link), "answer 7 failed false")
}

func TestAnIsolatedEdgeClosesItsClientsAndRefusesAllUntilItHasALeader(t *testing.T) {
	t.Parallel()
	e, ec, link, _ := connectOne(t)
	e.isolate()
	st.Equal(t, "the cause", next(t, link), errIsolated.Cause)
	_, err := e.Accept(t.Context(), broker.ConnectRequest{ClientID: "new"}, link)
	st.Equal(t, "a new client", err, error(errIsolated))
	_, err = e.Control(broker.Caller{}, "cluster", nil, nil)
	st.Equal(t, "a command", err, error(errIsolated))

	// The next leader hears nothing of the old connection, whose client may be elsewhere by now.
	second := attachScripted(t, e, 2)
	ec.Close(broker.Disconnect{})
	st.Equal(t, "connections", e.connections(), 0)
	go e.Accept(t.Context(), broker.ConnectRequest{ClientID: "new"}, link) //nolint:errcheck // it gets no answer
	second.expect(opConnect)
}
