package link

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/egress/retry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/topic"
)

// A sendState is how far an outgoing message has come.
type sendState uint8

const (
	unsent          sendState = iota
	awaitingAck               // awaits its PUBACK or PUBREC
	awaitingPubcomp           // awaits its PUBCOMP
	retryLater                // the remote may take it later
	delivered
	expired
	refused
)

// An outgoing is an item of an outlet that is being sent to the remote.
type outgoing struct {
	outlet.Item
	stream    *stream
	state     sendState
	cause     string      // of refused
	topic     string      // at the remote; empty if it has no name there
	qos       message.QoS // as it was sent
	sendOrder uint64      // its place among all that the session has sent
	digest    uint64      // zero unless its echo is expected
}

// A stream is one route's part of a session.
type stream struct {
	route
	// fresh is set until the route's filter has been subscribed to.
	fresh bool
	// overlapping are the other bridges that share topics with this one.
	overlapping []*stream

	// messages have been read from the outlet and are not finished. sent is how many of them, from the first,
	// have been sent or refused.
	messages []*outgoing
	sent     int
	// next is the first Seq that has not been read. queueEnd is where the outlet's queue ended a moment ago.
	next, queueEnd uint64
	reading        bool

	inFlight, qos2InFlight int
	// lastEcho is the number of the latest echo that the stream has awaited. echoProgress is what its outlet
	// was last told.
	lastEcho     uint64
	echoProgress echoProgress
	// halted is set from when the remote refuses a message for now, until all that were sent after it have
	// been answered.
	halted   bool
	resumeAt time.Time
	backoff  retry.Backoff
	outage   retry.Outage
	trouble  string
}

// A readResult is the result of one read of an outlet.
type readResult struct {
	stream *stream
	items  []outlet.Item
	err    error
}

// setStreams keeps a stream whose rule was replaced, so that what it has in flight is not sent again.
func (s *session) setStreams(routes []route) {
	old := s.streams
	s.streams = make([]*stream, len(routes))
	for i, r := range routes {
		if at := slices.IndexFunc(old, func(st *stream) bool { return st.source == r.source }); at >= 0 {
			s.streams[i] = old[at]
			old = slices.Delete(old, at, at+1)
			s.reroute(s.streams[i], r)
			continue
		}
		s.streams[i] = &stream{
			route: r, fresh: true, next: r.source.outlet.Head(), queueEnd: r.source.tail(),
			backoff: retry.Backoff{First: 250 * time.Millisecond, Longest: 5 * time.Second},
			outage:  retry.Outage{Log: s.link.log.With("id", r.rule.ID()), Began: "a remote puts a rule's messages off", Ended: "a remote takes a rule's messages again"},
		}
	}
	for _, st := range old {
		for _, out := range st.messages {
			s.endWrite(out)
		}
		st.messages, st.sent = nil, 0
	}
	s.byFilter, s.hasBridges = topic.Index[*stream]{}, false
	for _, st := range s.streams {
		s.byFilter.Add(st.filter, st)
		s.hasBridges = s.hasBridges || !st.isProxy()
	}
	s.setOverlapping()
}

func (s *session) reroute(st *stream, r route) {
	if st.same(r) {
		return
	}
	st.route, st.fresh = r, true
	for _, out := range st.messages[st.sent:] {
		s.endWrite(out)
		s.setRemoteTopic(out)
	}
}

// setRemoteTopic gives a message its name at the remote.
func (s *session) setRemoteTopic(out *outgoing) {
	var named bool
	if out.topic, named = out.stream.rule.RemoteName(out.Name); !named {
		out.topic = ""
	}
	s.beginWrite(out)
}

// fetch reads on once all that was read is sent, so a stream holds little more than one read.
func (s *session) fetch(st *stream) {
	if st.reading || st.sent < len(st.messages) || st.source.closed() {
		return
	}
	st.reading = true
	from, seq := st.source, st.next
	s.workers.Go(func() {
		items, err := from.read(s.ctx, seq)
		select {
		case s.reads <- readResult{st, items, err}:
		case <-s.ctx.Done():
		}
	})
}

func (s *session) handleRead(l readResult) {
	st := l.stream
	if st.reading = false; st.source.closed() {
		return
	}
	if l.err != nil {
		st.pause(l.err.Error())
	}
	for _, item := range l.items {
		out := &outgoing{Item: item, stream: st}
		s.setRemoteTopic(out)
		st.messages, st.next = append(st.messages, out), item.Seq+1
	}
}

func (st *stream) pause(cause string) {
	st.trouble, st.resumeAt = cause, time.Now().Add(st.backoff.Next())
	st.outage.Begin(cause)
}

// finish reports to the outlet the messages at its head that are delivered, expired or refused.
func (s *session) finish(st *stream) {
	for st.sent > 0 && st.messages[0].state >= delivered {
		out := st.messages[0]
		st.messages[0] = nil
		st.messages, st.sent = st.messages[1:], st.sent-1
		if s.endWrite(out); out.Retain && out.state == delivered {
			s.noteSent(out)
		}
		st.source.use(out.finishIn)
		if !st.halted && st.outage.End() {
			st.trouble = ""
			st.backoff.Reset()
		}
	}
	// The messages that were sent after the one to be retried are sent again too, so that the last one on each
	// topic is the newest.
	if st.halted && st.inFlight == 0 {
		for _, out := range st.messages[:st.sent] {
			out.state = unsent
		}
		st.halted, st.sent = false, 0
	}
}

func (out *outgoing) finishIn(o *outlet.Outlet) {
	switch out.state {
	case delivered:
		o.Delivered(out.Item)
	case expired:
		o.Expired(out.Item)
	default:
		o.SetAside(out.Item, out.cause)
	}
}
