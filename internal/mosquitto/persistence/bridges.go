package persistence

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Bridge is one connection of mosquitto.conf. Mosquitto keeps what waits for its remote in a session.
type Bridge struct {
	// LocalClientID is that of the session. Name is the connection's.
	LocalClientID, Name string
	// Rules are those that stand for the connection in the new config. There are none if it is not carried over.
	Rules []virtualtopic.Spec
}

// The reasons to leave out a message that waited for a remote.
var (
	errNoRule       = errors.New("no bridge rule sends their topic there")
	errNoConnection = errors.New("mosquitto.conf no longer has it")
	errOtherHost    = errors.New("they waited under an earlier host name, and Mosquitto no longer sent them either")
)

// bridgeOf returns the bridge whose session may have a client ID, or nil. The default ID holds the name of the host, which
// need not be the one that runs the import, and which changes with each new container.
func (im *importer) bridgeOf(clientID string) (found *Bridge) {
	isDefault := func(id, name string) bool { return strings.HasPrefix(id, "local.") && strings.HasSuffix(id, "."+name) }
	for i := range im.Bridges {
		switch b := &im.Bridges[i]; {
		case b.LocalClientID == clientID:
			return b
		case isDefault(b.LocalClientID, b.Name) && isDefault(clientID, b.Name) && (found == nil || len(b.Name) > len(found.Name)):
			found = b
		}
	}
	return found
}

// looksLikeBridge reports whether a session has all the marks of one that Mosquitto made for a connection. If that has
// been removed from mosquitto.conf, nobody will ever empty its queue.
func (c *client) looksLikeBridge() bool {
	isOrdinary := func(sub message.Subscription) bool { return !sub.NoLocal || !sub.RetainAsPublished }
	return strings.HasPrefix(c.id, "local.") && c.port == 0 && len(c.subscriptions) > 0 && !slices.ContainsFunc(c.subscriptions, isOrdinary)
}

// matchBridges returns the receivers for the sessions that belong to bridges. Of several sessions, a bridge's own is
// the one with its very ID, or else the newest.
func (im *importer) matchBridges() (map[*client]receiver, error) {
	receivers, own := map[*client]receiver{}, map[*Bridge]*client{}
	for _, c := range im.db.clients {
		b := im.bridgeOf(c.id)
		if b == nil {
			if c.looksLikeBridge() {
				receivers[c] = &bridgeQueue{importer: im, name: c.id, refusal: errNoConnection}
				im.notes.add(formerBridge, c.id, 1)
			}
			continue
		}
		if own[b] == nil || own[b].id != b.LocalClientID {
			own[b] = c
		}
		receivers[c] = &bridgeQueue{importer: im, name: b.Name, refusal: errOtherHost}
		for i := range c.subscriptions {
			c.subscriptions[i].NoLocal = true // nothing goes back to where it came from
		}
	}
	outlets := &outlets{store: im.store, rules: virtualtopic.NewTable(nil, 0), stamp: uint64(time.Now().Add(-time.Second).UnixNano())}
	for i := range im.Bridges {
		if b := &im.Bridges[i]; own[b] != nil {
			to, err := outlets.add(b.Rules)
			if err != nil {
				return nil, fmt.Errorf("a rule for the connection %q: %w", b.Name, err)
			}
			receivers[own[b]] = &bridgeQueue{importer: im, name: b.Name, refusal: errNoRule, outlets: to}
		}
	}
	return receivers, nil
}

// outlets makes the queues of bridge rules.
type outlets struct {
	store destination
	rules *virtualtopic.Table
	// These are the last that were given out.
	lastNumber, stamp uint64
}

// An outlet is the queue of one rule. The rule is stored with its first message, as one from the config file. When
// the broker starts, it finds the same rule there, and so leaves it in force with its queue.
type outlet struct {
	*outlets
	rule  *virtualtopic.Rule
	queue storage.Queue // nil until then
}

// add returns an outlet for each of the rules that sends out.
func (all *outlets) add(specs []virtualtopic.Spec) (added []*outlet, _ error) {
	specs = slices.Clone(specs)
	for i := range specs {
		specs[i].Owner = virtualtopic.ByConfig
	}
	change, err := all.rules.Prepare(virtualtopic.Edit{Make: specs})
	if err != nil {
		return nil, err
	}
	all.rules.Apply(change)
	all.lastNumber = change.LastNumber
	for _, rule := range change.Made {
		if rule.Direction != virtualtopic.In {
			added = append(added, &outlet{outlets: all, rule: rule})
		}
	}
	return added, nil
}

// Progress implements storage.Reader.
func (*outlet) Progress() storage.Progress { return storage.Progress{Next: 1} }

func (o *outlet) append(m *checkedMessage) {
	if o.queue == nil {
		id := o.store.NewID()
		o.store.SaveRules(virtualtopic.Change{Added: []*virtualtopic.Rule{o.rule}, LastNumber: o.lastNumber})
		o.store.SaveSubqueue(storage.Subqueue{ID: id, Owner: storage.Owner{Lineage: o.rule.Lineage}})
		o.queue = o.store.OpenQueue(id, o)
	}
	o.stamp++
	o.queue.Append(storage.Entry{Envelope: message.Envelope{Name: m.topic}, Body: m.body, Stamp: o.stamp})
}

// A bridgeQueue is the receiver for a bridge's session.
type bridgeQueue struct {
	*importer
	name    string
	outlets []*outlet
	// refusal is why a message is left out that no outlet takes.
	refusal error
}

// receive also queues a message whose QoS 2 exchange had begun. A rule's link does not finish that exchange, and a
// Mosquitto at the other end would pass the message on only then.
func (q *bridgeQueue) receive(d deliveryRecord, m *checkedMessage) {
	at := slices.IndexFunc(q.outlets, func(o *outlet) bool {
		_, fits := o.rule.RemoteName(m.topic)
		return fits
	})
	things := fmt.Sprintf("Messages for the remote of the connection %q", q.name)
	switch {
	case m.refusal != nil:
		q.notes.add(leftOut(things, m.refusal), m.topic, 1)
	case at < 0:
		q.notes.add(leftOut(things, q.refusal), m.topic, 1)
	default:
		q.outlets[at].append(m)
		if q.report.BridgeQueued++; d.inflight {
			q.notes.add(remark(things+" that were on their way, and may arrive twice"), m.topic, 1)
		}
	}
}
