package message

import (
	"container/list"
	"strings"
	"sync"
	"time"
)

// A Drop is a reason why a message was not delivered.
type Drop uint8

// Every loss has one of these names.
const (
	DropNoSubscriber  Drop = iota // nobody was to receive it
	DropOffline                   // QoS 0, and the subscriber is not connected
	DropSlowConsumer              // QoS 0, and the subscriber is too far behind
	DropExpired                   // its Message Expiry Interval passed in a queue
	DropTooLarge                  // it exceeds the subscriber's Maximum Packet Size
	DropSessionEnded              // it was queued for a session that ended
	DropQueueFull                 // the queue is at limits.max_queue
	DropNotAuthorized             // the client may not use the topic
	DropRefused                   // the topic or a property was refused
	DropStoreFull                 // it had to be stored, and the store is full
	DropFiltered                  // a condition did not hold
	DropMaxLoad                   // QoS 0, and the subscription is at its max_load
	DropDiscarded                 // an operator discarded the backlog that it was in
	DropDamaged                   // it could not be read from the store
	DropMapFailed                 // a rule's program or decoder failed on it
	DropNoUnmap                   // it would have to go back through a rule that has no unmap
	DropOverQuota                 // its publisher, or a session that would have to store it, is past a quota
	DropReasons                   // the number of reasons
)

var dropNames = [DropReasons]string{
	"no_subscriber", "offline", "slow_consumer", "expired", "too_large", "session_ended",
	"queue_full", "not_authorized", "refused", "store_full", "filtered", "max_load", "discarded", "damaged",
	"map_failed", "no_unmap", "over_quota",
}

func (d Drop) String() string { return dropNames[d] }

const (
	// keptDrops is how many pairs of client and topic are remembered for each reason. The
	// reasons are kept apart so that a flood of one cannot push out a rare other.
	keptDrops = 2000
	// maxDropText is where a remembered client ID or topic is cut off.
	maxDropText = 512
)

// Dropped is the messages that one client lost on one topic for one reason.
type Dropped struct {
	// Time is that of the latest.
	Time time.Time `json:"time"`
	// Client is who was to receive them. If nobody was, it is who published them.
	Client string `json:"client"`
	// Tenant is set in a reply, which has it apart from Client.
	Tenant string `json:"tenant,omitempty"`
	// Topic is empty for a whole queue.
	Topic string `json:"topic"`
	// Actual is the topic that Topic stood for, where that is known and differs.
	Actual string `json:"actual,omitempty"`
	Reason string `json:"reason"`
	// Cause says more about the latest, where a rule is the reason.
	Cause string `json:"cause,omitempty"`
	Count int64  `json:"count"`
}

// Drops counts dropped messages, and remembers the latest in bounded memory.
type Drops struct {
	byReason [DropReasons]dropList
}

type dropList struct {
	mu     sync.Mutex
	total  int64
	byKey  map[dropKey]*list.Element
	oldest list.List // of *Dropped
}

type dropKey struct{ client, topic, actual string }

// ClipDropText is a client ID or topic as Drops remembers it.
func ClipDropText(text string) string { return text[:min(len(text), maxDropText)] }

// Add records count messages.
func (d *Drops) Add(reason Drop, client, topic string, count int) {
	d.AddAs(reason, client, topic, "", count)
}

// AddAs is Add for a topic that the client knows by another name than the actual one.
func (d *Drops) AddAs(reason Drop, client, topic, actual string, count int) {
	d.add(reason, client, topic, actual, "", count)
}

// AddBecause is AddAs for one message, with its cause in words.
func (d *Drops) AddBecause(reason Drop, client, topic, actual, cause string) {
	d.add(reason, client, topic, actual, strings.Clone(ClipDropText(cause)), 1)
}

func (d *Drops) add(reason Drop, client, topic, actual, cause string, count int) {
	if count <= 0 {
		return
	} else if actual == topic {
		actual = ""
	}
	l, key, now := &d.byReason[reason], dropKey{ClipDropText(client), ClipDropText(topic), ClipDropText(actual)}, time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	element := l.byKey[key]
	if element == nil {
		element = l.start(reason, key)
	}
	l.oldest.MoveToBack(element)
	dropped := element.Value.(*Dropped)
	dropped.Time, dropped.Cause, dropped.Count, l.total = now, cause, dropped.Count+int64(count), l.total+int64(count)
}

// start makes an entry for key, out of the oldest if there is no room.
func (l *dropList) start(reason Drop, key dropKey) *list.Element {
	if l.byKey == nil {
		l.byKey = map[dropKey]*list.Element{}
	}
	if len(l.byKey) < keptDrops {
		l.oldest.PushFront(new(Dropped))
	} else {
		old := l.oldest.Front().Value.(*Dropped)
		delete(l.byKey, dropKey{old.Client, old.Topic, old.Actual})
	}
	element := l.oldest.Front()
	key = dropKey{strings.Clone(key.client), strings.Clone(key.topic), strings.Clone(key.actual)} // a clipped text would keep the whole
	*element.Value.(*Dropped) = Dropped{Client: key.client, Topic: key.topic, Actual: key.actual, Reason: reason.String()}
	l.byKey[key] = element
	return element
}

// Total is how many messages were dropped for a reason since the start.
func (d *Drops) Total(reason Drop) int64 {
	l := &d.byReason[reason]
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.total
}

// Recent lists what is remembered, in no particular order.
func (d *Drops) Recent() (recent []Dropped) {
	for i := range d.byReason {
		l := &d.byReason[i]
		l.mu.Lock()
		for element := l.oldest.Front(); element != nil; element = element.Next() {
			recent = append(recent, *element.Value.(*Dropped))
		}
		l.mu.Unlock()
	}
	return recent
}
