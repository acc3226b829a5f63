package main

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/vtmq/vtmq/hooks"
	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/console"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

const brokerFault = "a fault inside the broker"

// A faultyBroker panics wherever a request reaches it, but lets the client "welcome" in.
type faultyBroker struct{ broker.ClientHandle }

func (b *faultyBroker) Accept(_ context.Context, hello broker.ConnectRequest, _ broker.Link) (broker.ClientHandle, error) {
	if hello.ClientID != "welcome" {
		panic(brokerFault)
	}
	return b, nil
}

func (*faultyBroker) Figures() console.Figures                         { panic(brokerFault) }
func (*faultyBroker) Publish(*message.Publish) (broker.Receipt, error) { panic(brokerFault) }
func (*faultyBroker) ConnAck() broker.ConnAck                          { return broker.ConnAck{} }
func (*faultyBroker) Out() *session.Flusher                            { return new(session.Flusher) }
func (*faultyBroker) Committed(storage.Ticket) bool                    { return true }
func (*faultyBroker) Notify(storage.Ticket, func()) bool               { return false }
func (*faultyBroker) Start()                                           {}
func (*faultyBroker) Resume()                                          {}
func (*faultyBroker) Flush()                                           {}
func (*faultyBroker) Close(broker.Disconnect)                          {}

// reachFault serves a faultyBroker and sends it one request. It returns if the process outlives that.
func reachFault(t *testing.T, way string) {
	t.Helper()
	b, log := new(faultyBroker), slog.New(slog.DiscardHandler)
	policy, err := access.Load(nil)
	st.Must(t, err)
	edge, err := hooks.NewServer(hooks.Options{
		Policy: policy, Hooks: hooks.NewChain(log),
		Backend: b, Traffic: new(stats.Traffic), Commits: b, Log: log,
		Limits: hooks.Limits{MaxPacketSize: 1000, MaxConnections: 1, ConnectTimeout: h.Timeout},
	})
	st.Must(t, err)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	st.Must(t, err)

	overWebSocket, request := way == "CONNECT over WebSocket", h.Login{ID: "c"}.Encode()
	if way == "PUBLISH" {
		request = append(h.Login{ID: "welcome"}.Encode(), h.Message{Topic: "t"}.Encode(h.V5, 0)...)
	}
	if strings.Contains(way, "/") {
		console.Serve(socket, console.Options{Figures: b.Figures, Policy: func() *access.Policy { panic(brokerFault) }, Metrics: console.NewMetrics(), Log: log})
		request = []byte(way + " HTTP/1.0\r\nHost: localhost\r\n\r\n")
	} else {
		edge.Serve([]hooks.Listener{{Socket: socket, WebSocket: overWebSocket}})
	}

	var conn net.Conn
	if overWebSocket {
		ws, _, err := websocket.Dial(t.Context(), "ws://"+socket.Addr().String(), nil) //nolint:bodyclose // Dial closes it
		st.Must(t, err)
		conn = websocket.NetConn(t.Context(), ws, websocket.MessageBinary)
	} else {
		conn, err = net.Dial("tcp", socket.Addr().String())
		st.Must(t, err)
	}
	st.Must(t, conn.SetDeadline(time.Now().Add(h.Timeout)))
	_, err = conn.Write(request)
	st.Must(t, err)
	_, _ = io.Copy(io.Discard, conn)
}

// A panic can leave a lock held, so no part of the server may recover from one in the broker.
func TestPanicInTheBrokerEndsTheProcess(t *testing.T) {
	const variable = "VTMQ_TEST_FAULT"
	if way := os.Getenv(variable); way != "" {
		reachFault(t, way)
		return
	}
	t.Parallel()
	for _, way := range []string{"CONNECT", "CONNECT over WebSocket", "PUBLISH", "POST /api/rules", "GET /metrics"} {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+way)
		output, _ := child.CombinedOutput()
		if child.ProcessState.ExitCode() != 2 || !strings.Contains(string(output), "panic: "+brokerFault) {
			t.Errorf("after a panic in %s: %v\n%s", way, child.ProcessState, output)
		}
	}
}
