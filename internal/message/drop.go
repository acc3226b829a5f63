package message

import (
	"container/list"
	"slices"
	"strconv"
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
	DropReadDenied                // it had subscribers, and the ACL lets none of them read it
	DropNotKept                   // a replay fell behind what its recording keeps; each gap counts once
	DropReasons                   // the number of reasons
)

var dropNames = [DropReasons]string{
	"no_subscriber", "offline", "slow_consumer", "expired", "too_large", "session_ended",
	"queue_full", "not_authorized", "refused", "store_full", "filtered", "max_load", "discarded", "damaged",
	"map_failed", "no_unmap", "over_quota", "read_denied", "not_kept",
}

func (d Drop) String() string { return dropNames[d] }

const (
	// keptDrops is how many pairs of client and topic are remembered for each reason. The
	// reasons are kept apart so that a flood of one cannot push out a rare other.
	keptDrops = 2000
	// maxDropText is where a remembered client ID or topic is cut off.
	maxDropText = 512
	// A record takes a new sample after resampleAfter. That holds the whole of a payload of up to maxSampled,
	// while the long payloads of its reason take less than maxSampledInAll.
	resampleAfter   = time.Second
	maxSampled      = 64 << 10
	maxSampledInAll = 1 << 20
	// maxSampleRate is how many samples a reason takes in a second, so that a flood of new records copies little.
	maxSampleRate = 1000
)

// Dropped is the messages that one client lost on one topic for one reason.
type Dropped struct {
	ID string `json:"id"`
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
	// Cause says more about the latest. Rule is the one that is the reason, or else the one that led to Actual.
	Cause string `json:"cause,omitempty"`
	Rule  string `json:"rule,omitempty"`
	Count int64  `json:"count"`
	// Message is one of the latest. It is nil if they were dropped from a queue, or came from no client.
	Message *Sample `json:"message,omitempty"`

	number  int // ID is made of it when the record is listed
	sampled time.Time
}

// A Loss is one dropped message, with the fields of Dropped. Rule and Sampler may be nil.
type Loss struct {
	Reason                       Drop
	Client, Topic, Actual, Cause string
	Rule                         interface{ ID() string }
	Sampler                      Sampler
}

// Drops counts dropped messages, and remembers the latest in bounded memory.
type Drops struct {
	byReason [DropReasons]dropList
}

type dropList struct {
	mu        sync.Mutex
	total     int64
	started   int   // how many records there have been
	longBytes int   // of their samples
	second    int64 // the one in which samples were last counted
	samples   int
	byKey     map[dropKey]*list.Element
	oldest    list.List // of *Dropped
}

type dropKey struct{ client, topic, actual string }

// ClipDropText is a client ID or topic as Drops remembers it.
func ClipDropText(text string) string { return text[:min(len(text), maxDropText)] }

// Add records count messages.
func (d *Drops) Add(reason Drop, client, topic string, count int) {
	if count > 0 {
		d.add(&Loss{Reason: reason, Client: client, Topic: topic}, count)
	}
}

// Record records one message.
func (d *Drops) Record(loss Loss) { d.add(&loss, 1) }

func (d *Drops) add(loss *Loss, count int) {
	if loss.Actual == loss.Topic {
		loss.Actual = ""
	}
	l, key, now := &d.byReason[loss.Reason], dropKey{ClipDropText(loss.Client), ClipDropText(loss.Topic), ClipDropText(loss.Actual)}, time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	element := l.byKey[key]
	if element == nil {
		element = l.start(loss.Reason, key)
	}
	l.oldest.MoveToBack(element)
	dropped := element.Value.(*Dropped)
	dropped.Time, dropped.Count, l.total = now, dropped.Count+int64(count), l.total+int64(count)
	if dropped.Cause != ClipDropText(loss.Cause) || now.Sub(dropped.sampled) >= resampleAfter {
		l.describe(dropped, loss)
	}
}

// describe gives a record the cause, rule and message of its latest loss.
func (l *dropList) describe(dropped *Dropped, loss *Loss) {
	l.longBytes -= dropped.Message.LongBytes()
	dropped.Cause, dropped.Rule, dropped.Message, dropped.sampled = strings.Clone(ClipDropText(loss.Cause)), "", nil, dropped.Time
	if loss.Rule != nil {
		dropped.Rule = loss.Rule.ID()
	}
	if second := dropped.Time.Unix(); second != l.second {
		l.second, l.samples = second, 0
	}
	if loss.Sampler != nil && l.samples < maxSampleRate {
		l.samples++
		dropped.Message = loss.Sampler.Sample(min(maxSampled, maxSampledInAll-l.longBytes))
		l.longBytes += dropped.Message.LongBytes()
	}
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
		l.longBytes -= old.Message.LongBytes()
	}
	element := l.oldest.Front()
	key = dropKey{strings.Clone(key.client), strings.Clone(key.topic), strings.Clone(key.actual)} // a clipped text would keep the whole
	l.started++
	*element.Value.(*Dropped) = Dropped{number: l.started*int(DropReasons) + int(reason), Client: key.client, Topic: key.topic, Actual: key.actual, Reason: reason.String()}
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

// Recent lists what is remembered for some reasons, or with none for all, in no particular order.
func (d *Drops) Recent(reasons ...Drop) (recent []Dropped) {
	for i := range d.byReason {
		if len(reasons) > 0 && !slices.Contains(reasons, Drop(i)) {
			continue
		}
		l := &d.byReason[i]
		l.mu.Lock()
		for element := l.oldest.Front(); element != nil; element = element.Next() {
			recent = append(recent, *element.Value.(*Dropped))
		}
		l.mu.Unlock()
	}
	for i := range recent {
		recent[i].ID = "d" + strconv.Itoa(recent[i].number)
	}
	return recent
}
