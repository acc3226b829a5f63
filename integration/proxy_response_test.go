package integration

import (
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

func request(name, responseTopic string) h.Message {
	return h.Message{Topic: name, Payload: "?", QoS: 1, Props: h.Props{h.ResponseTopic.Str(responseTopic), h.CorrelationData.Str("7")}}
}

func wantRequest(t *testing.T, c *h.Client, responseTopic string) {
	t.Helper()
	p := c.Receive()
	h.Equal(t, "Response Topic", p.Props.Text(h.ResponseTopic), responseTopic)
	h.Equal(t, "Correlation Data", p.Props.Text(h.CorrelationData), "7")
}

func TestAResponseTopicCrossesAProxyBothWays(t *testing.T) {
	t.Parallel()
	s := startProxySite(t, egresstest.NewMosquitto(t, "", nil).Start().Address, "5")
	s.reconnect()
	s.make("proxy", "plant/#", "far", "site1/#")
	s.make("proxy", "inbox/#", "far", "replies/site1/#")
	here, there := s.b.Connect(h.Login{}).Subscribe(1, "plant/#", "inbox/#"), s.connectFar().Subscribe(1, "site1/ask")

	for local, remote := range map[string]string{"plant/answer": "site1/answer", "inbox/7": "replies/site1/7"} {
		for _, ask := range []func(){
			func() { here.MustPublish(request("plant/ask", local)) },
			func() { there.MustPublish(request("site1/ask", remote)) },
		} {
			ask()
			wantRequest(t, there, remote)
			wantRequest(t, here, local)
		}
		there.Pub(remote, "42")
		wantNext(t, here, local+" 42")
	}

	// No proxy covers these, so they stay as they are, though the second is also a name at the remote.
	for _, name := range []string{"elsewhere", "site1/answer"} {
		here.MustPublish(request("plant/ask", name))
		wantRequest(t, there, name)
		wantRequest(t, here, name)
	}
}
