package link

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/internal/topic"
)

// A replay is the retained values that a remote sends because of a SUBSCRIBE. They must be told from live messages,
// since subscribers may have had them already. With Retain As Published, the two look alike.
//
// In MQTT 5, a filter is subscribed to under replayID, and at once again, asking for no retained values, under liveID.
// With the bridge bit, the replay is each topic's first retained message after the SUBSCRIBE, until they stop coming.
// A resumed session therefore subscribes again only once it has caught up with what the remote had queued.
const (
	replayID = 1 + iota
	liveID
)

// maxReplay bounds the wait for the end of a replay, should new retained topics never stop coming.
const maxReplay = time.Minute

// A replay is that of one SUBSCRIBE of a bridge, while it lasts.
type replay struct {
	filter string
	began  time.Time
	// topics are those that it has brought. They are kept only with the bridge bit.
	topics map[string]bool
	count  int
}

// beginReplay is called as a SUBSCRIBE is sent, and its result on the SUBACK.
func (s *session) beginReplay(sub *subscription) (awaitEnd func()) {
	if !sub.forBridge {
		return func() {}
	}
	r := &replay{filter: sub.filter, began: time.Now(), topics: map[string]bool{}}
	s.replays = append(s.replays, r)
	return func() { s.awaitEnd(r, 0) }
}

// awaitEnd ends a replay after some round trips in a row that have brought none of it. Each begins behind the
// acknowledgements so far, for which the remote may be waiting.
func (s *session) awaitEnd(r *replay, quietPings int) {
	if quietPings == enoughQuietPings || time.Since(r.began) > maxReplay {
		s.replays = with(s.replays, r, false)
		s.confirm()
		return
	}
	before := r.count
	s.drainInbox()
	s.afterAcks(func() {
		s.afterRoundTrip(func() {
			if r.count != before {
				quietPings = -1
			}
			s.awaitEnd(r, quietPings+1)
		})
	})
}

// isReplayed is called once for each message, as it comes.
func (s *session) isReplayed(p *mqttconn.Packet) bool {
	if !p.Retain || s.conn.SubscriptionIDs && p.SubscriptionID != replayID {
		return false
	}
	at := slices.IndexFunc(s.replays, func(r *replay) bool { return !r.topics[p.Topic] && topic.Overlap(r.filter, p.Topic) })
	switch {
	case !s.conn.Bridge:
	case at < 0 || len(p.Payload) == 0:
		return false
	default:
		s.replays[at].topics[p.Topic] = true
	}
	if at >= 0 {
		s.replays[at].count++
	}
	return true
}

// flagsLiveMessages reports whether a live message says if it was published as retained. One does not that was
// queued for a subscription without the bridge bit.
func (s *session) flagsLiveMessages() bool {
	return s.conn.SubscriptionIDs || s.conn.Bridge && len(s.record.NoLocal) > 0
}
