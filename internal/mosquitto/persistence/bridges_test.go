package persistence

import (
	"math"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func TestWhatWaitedForARemoteGoesToTheQueuesOfItsRules(t *testing.T) {
	t.Parallel()
	rule := func(from string, direction virtualtopic.Direction) virtualtopic.Spec {
		return virtualtopic.Spec{Kind: virtualtopic.Bridge, Remote: "cloud", From: from, To: []string{"site/" + from}, Direction: direction}
	}
	w := newWriter(layout{})
	for i, name := range []string{"home/1", "alarms/2", "home/3", "orders/4", "home/5"} {
		w.message(testMessage{id: int64(i + 1), topic: name, payload: name})
	}
	w.session("local.earlier.cloud").queued(1).
		record(clientRecord{id: "local.host.cloud", user: "at the remote"}).
		delivery(testDelivery{id: 5, packetID: 1, qos: 2, state: stateAwaitPubrel}).
		delivery(testDelivery{id: 1, packetID: 1, qos: 2, state: stateAwaitPubcomp}).queued(2, 3, 4).
		record(clientRecord{id: "named", expiry: math.MaxUint32}).queued(1).
		session("lamp").
		subscription("local.host.cloud", message.Subscription{Filter: "home/#", QoS: 2}).
		subscription("lamp", message.Subscription{Filter: "home/#", QoS: 2}).
		subscription("local.host.clean", message.Subscription{Filter: "home/#"})
	o := w.options(t)
	o.Bridges = []Bridge{
		{Name: "cloud", LocalClientID: "local.importer.cloud", Rules: []virtualtopic.Spec{
			rule("orders/#", virtualtopic.In), rule("home/#", virtualtopic.Both), rule("alarms/#", virtualtopic.Out),
		}},
		{Name: "not carried over", LocalClientID: "named"},
		{Name: "clean", LocalClientID: "local.host.clean"},
	}
	im := mustImport(t, o)

	st.Equal(t, "the sessions", len(im.Snapshot.Sessions), 1)
	st.Equal(t, "what came from the remote", im.payloads(im.session("lamp").ID), []string{"home/5"})
	queues := map[string][]string{}
	for _, rule := range im.Rules.Rules() {
		for _, q := range im.Subqueues {
			if q.Lineage == rule.Lineage {
				queues[rule.From] = im.payloads(q.ID)
			}
		}
	}
	st.Equal(t, "the queues", queues, map[string][]string{"home/#": {"home/1", "home/3"}, "alarms/#": {"alarms/2"}})
	st.Equal(t, "their count", im.BridgeQueued, 3)
	st.Equal(t, "the notes", im.Notes, []string{
		`Messages for the remote of the connection "cloud" that are left out because ` + errOtherHost.Error() + `: 1 ("home/1").`,
		`Messages for the remote of the connection "cloud" that were on their way, and may arrive twice: 1 ("home/1").`,
		`Messages for the remote of the connection "not carried over" that are left out because no bridge rule sends their topic there: 1 ("home/1").`,
		`Messages for the remote of the connection "cloud" that are left out because no bridge rule sends their topic there: 1 ("orders/4").`,
	})
}

func TestTheSessionOfARemovedConnectionIsNotLeftToFillUp(t *testing.T) {
	t.Parallel()
	w := newWriter(layout{}).message(testMessage{id: 1, topic: "a"}).
		record(clientRecord{id: "local.host.gone", expiry: math.MaxUint32}).queued(1).
		record(clientRecord{id: "local.lamp", expiry: math.MaxUint32}).queued(1).
		subscription("local.host.gone", message.Subscription{Filter: "#", QoS: 1, NoLocal: true, RetainAsPublished: true}).
		subscription("local.lamp", message.Subscription{Filter: "#", QoS: 1})
	im := mustImport(t, w.options(t))
	st.Equal(t, "the sessions", len(im.Snapshot.Sessions), 1)
	st.Equal(t, "the client's queue", len(im.entries(im.session("local.lamp").ID)), 1)
	st.Equal(t, "the notes", im.Notes, []string{
		string(formerBridge) + `: 1 ("local.host.gone").`,
		`Messages for the remote of the connection "local.host.gone" that are left out because mosquitto.conf no longer has it: 1 ("a").`,
	})
}
