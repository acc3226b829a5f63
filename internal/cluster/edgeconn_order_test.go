package cluster

import (
	"encoding/json"
	"testing"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wait"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestAnEdgeConfirmsAConnectAndEndsItOnlyOnceTheWillIsDiscarded(t *testing.T) {
	t.Parallel()
	e := &Edge{conns: map[uint64]*edgeConn{}, attached: make(chan struct{})}
	t.Cleanup(e.close)
	b, ended := attachScripted(t, e, 1), make(chan struct{})
	go func() {
		defer close(ended)
		if ec, err := e.Accept(t.Context(), broker.ConnectRequest{ClientID: "c", Will: &message.Will{Topic: "gone"}}, make(recordingLink, 100)); err == nil {
			ec.Close(broker.Disconnect{DiscardWill: true})
		}
	}()
	b.expect(opConnect)
	asked := &broker.Confirmation{Replaces: 7}
	b.send(opAnswer, toJSON(connAckFrame{Refusal: errNoLeader, Confirmation: asked}))
	b.expect(opClose)
	var again connectFrame
	st.Must(t, json.Unmarshal(b.expect(opConnect), &again))
	st.Equal(t, "the confirmation", again.Hello.Login.Confirmation, asked)

	b.put(opAnswer, 2, toJSON(connAckFrame{}))
	b.flush()
	b.expect(opClose)
	st.Equal(t, "it has ended before the leader's word", wait.For(ended, tick/5), false)
	b.put(opClosed, 2, nil)
	b.flush()
	next(t, ended)
}

func TestACommandThatWaitedForALeaderComesAfterDeliveryHasStarted(t *testing.T) {
	t.Parallel()
	e, client, _, _ := connectOne(t)
	e.detach()
	go client.Publish(&message.Publish{Name: []byte("$ctrl/rules")}) //nolint:errcheck // it gets no answer
	st.Eventually(t, "the command waits", func() bool {
		ec := client.(*edgeConn)
		ec.mu.Lock()
		defer ec.mu.Unlock()
		return len(ec.requests) == 1
	})
	second := attachScripted(t, e, 2)
	second.expect(opRejoin)
	second.expect(opStart)
	second.expect(opPublish)
}

func TestAConnectWhoseWillMayHaveBeenPublishedIsRefused(t *testing.T) {
	t.Parallel()
	e := &Edge{conns: map[uint64]*edgeConn{}, attached: make(chan struct{})}
	t.Cleanup(e.close)
	first, result := attachScripted(t, e, 1), make(chan error, 1)
	go func() {
		_, err := e.Accept(t.Context(), broker.ConnectRequest{ClientID: "c", Will: &message.Will{Topic: "gone"}}, make(recordingLink, 100))
		result <- err
	}()
	first.expect(opConnect)
	st.Eventually(t, "the grace is over", func() bool {
		ec := e.listConns()[0]
		ec.mu.Lock()
		defer ec.mu.Unlock()
		return ec.willMayBeOut
	})
	attachScripted(t, e, 2)
	st.Equal(t, "the answer", next(t, result), error(errNoLeader))
}
