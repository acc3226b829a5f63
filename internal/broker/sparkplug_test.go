package broker_test

import (
	"crypto/ed25519"
	"os"
	"path/filepath"
	"testing"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/directsvc"
	"github.com/vtmq/vtmq/internal/message"
	sp "github.com/vtmq/vtmq/internal/sparkplug/sparkplugtest"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

const nodeBirth, nodeData = "spBv1.0/g/NBIRTH/n", "spBv1.0/g/NDATA/n"

func birthOf(metric string) string { return sp.Born(metric, 1, sp.Int8) }

func copyRule(from, to string, decode virtualtopic.Decoder) virtualtopic.Spec {
	return virtualtopic.Spec{Kind: virtualtopic.Copy, Owner: virtualtopic.ByOperator, From: from, To: []string{to}, Programs: virtualtopic.Programs{Decode: decode}}
}

// wantMetric checks the name that a rule on one of a topic's names finds for alias 1 in a message on another.
func wantMetric(t *testing.T, b *brokertest.Broker, ruleOn, publishedOn, metric string) {
	t.Helper()
	b.Make(copyRule(ruleOn, "plain/{key}", virtualtopic.Sparkplug))
	app := b.ConnectWith(broker.ConnectRequest{ClientID: "app", CleanStart: true}, new(brokertest.Link)).Listen("plain/#", 0)
	app.Send(publishedOn, sp.Metric(sp.Alias(1), sp.IntValue(0xff)), 0)
	app.Link.Await(t, "plain/"+metric+" -1")
}

func TestABirthAtQoS0IsStoredAndARebirthReplacesIt(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	node := b.Connect("node")
	node.Send(nodeBirth, birthOf("first"), 0)
	wantMetric(t, b, nodeData, nodeData, "first")
	node.Send(nodeBirth, birthOf("second"), 0)
	node.Retain(nodeBirth, "")
	wantMetric(t, b.Restart(), nodeData, nodeData, "second")
}

func TestABirthIsAcknowledgedOnlyWithItsCommit(t *testing.T) {
	t.Parallel()
	in := message.Publish{Name: []byte(nodeBirth), Message: message.Message{Payload: []byte(birthOf("m")), QoS: 1}}
	receipt, err := brokertest.Start(t).Connect("node").Publish(&in)
	st.Must(t, err)
	st.Equal(t, "it has a ticket", receipt.Ticket != 0, true)
}

func TestARefusedBirthChangesNothing(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	node := b.Connect("node")
	node.Send(nodeBirth, birthOf("allowed"), 1)
	file := filepath.Join(t.TempDir(), "acl")
	st.Must(t, os.WriteFile(file, []byte("topic #\ntopic deny spBv1.0/+/NBIRTH/#\n"), 0o600))
	policy, err := access.Load(&access.Settings{ACLFile: file, AllowAnonymous: true})
	st.Must(t, err)
	b.SetPolicy(policy)
	receipt, err := node.Publish(&message.Publish{Name: []byte(nodeBirth), Message: message.Message{Payload: []byte(birthOf("refused")), QoS: 1}})
	st.Must(t, err)
	st.Equal(t, "the code", receipt.Code, message.NotAuthorized)
	wantMetric(t, b, nodeData, nodeData, "allowed")
}

func TestBirthsHoldUnderEveryName(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rule                    virtualtopic.Spec
		birthOn, ruleOn, dataOn string
		isBornFirst             bool
	}{
		"renamed out of Sparkplug": {brokertest.Forward("spBv1.0/#", "site/#"), "site/g/NBIRTH/n", "site/g/NDATA/n", "site/g/NDATA/n", false},
		"renamed into Sparkplug":   {brokertest.Forward("old/#", "spBv1.0/#"), "old/g/NBIRTH/n", nodeData, "old/g/NDATA/n", false},
		"born before a new group":  {brokertest.Forward("spBv1.0/g/#", "spBv1.0/h/#"), nodeBirth, "spBv1.0/h/NDATA/n", "spBv1.0/h/NDATA/n", true},
		"copied into Sparkplug":    {copyRule("raw/#", "spBv1.0/#", ""), "raw/g/NBIRTH/n", nodeData, "raw/g/NDATA/n", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := brokertest.Start(t)
			if !c.isBornFirst {
				b.Make(c.rule)
			}
			if b.Connect("node").Send(c.birthOn, birthOf("m"), 0); c.isBornFirst {
				b.Make(c.rule)
			}
			wantMetric(t, b, c.ruleOn, c.dataOn, "m")
		})
	}
}

func TestAServiceRelaysItsBirths(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	service := &directsvc.Client{Conn: &b.Connect("node").Conn}
	_, err := b.Direct.Register(service, make([]byte, ed25519.PublicKeySize), "", nil)
	st.Must(t, err)
	for name, relays := range map[string]bool{nodeBirth: true, nodeData: false} {
		route, err := b.Direct.Route(service, service.Client, false, name)
		st.Must(t, err)
		st.Equal(t, "it relays "+name, route.Relay, relays)
	}
}
