package proxy

import (
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/egress/retry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
)

// A fate is how far a parcel has come.
type fate uint8

const (
	unsent   fate = iota
	flying        // awaits its PUBACK or PUBREC
	released      // awaits its PUBCOMP
	putOff        // the remote may take it later
	delivered
	expired
	refused
)

// A parcel is an item on its way.
type parcel struct {
	outlet.Item
	stream *stream
	fate   fate
	cause  string      // of refused
	topic  string      // at the remote; empty if it has no name there
	qos    message.QoS // as it was sent
	launch uint64      // its place among all that the session has sent
	echo   echo
}

// A stream is one route's part of a session.
type stream struct {
	route
	// fresh is set until the route's filter has been subscribed to.
	fresh bool

	// parcels are read and not finished, and the first sent of them have been dealt with.
	parcels []*parcel
	sent    int
	// next is the first Seq that is not read. mark is what the outlet's tail was a moment ago.
	next, mark uint64
	reading    bool

	inFlight, exactInFlight int
	// lastEcho is the number of the latest that it awaited, and wait what its outlet was last told of.
	lastEcho uint64
	wait     wait
	// halted is set from when a parcel is put off until all that followed it are answered.
	halted   bool
	resumeAt time.Time
	backoff  retry.Backoff
	outage   retry.Outage
	trouble  string
}

// A load is the result of one read of an outlet.
type load struct {
	stream *stream
	items  []outlet.Item
	err    error
}

// setStreams keeps a stream whose rule was replaced, so that what it has in flight is not sent again.
func (s *session) setStreams(routes []route) {
	old := s.streams
	s.streams = make([]*stream, len(routes))
	for i, r := range routes {
		if at := slices.IndexFunc(old, func(st *stream) bool { return st.lane == r.lane }); at >= 0 {
			s.streams[i] = old[at]
			old = slices.Delete(old, at, at+1)
			s.reroute(s.streams[i], r)
			continue
		}
		s.streams[i] = &stream{
			route: r, fresh: true, next: r.lane.outlet.Head(), mark: r.lane.tail(),
			backoff: retry.Backoff{First: 250 * time.Millisecond, Longest: 5 * time.Second},
			outage:  retry.Outage{Log: s.link.log.With("id", r.rule.ID()), Began: "a proxy's messages are put off", Ended: "a proxy's messages are taken again"},
		}
	}
	for _, st := range old {
		for _, p := range st.parcels {
			s.endWrite(p)
		}
		st.parcels, st.sent = nil, 0
	}
}

func (s *session) reroute(st *stream, r route) {
	if st.same(r) {
		return
	}
	st.route, st.fresh = r, true
	for _, p := range st.parcels[st.sent:] {
		s.endWrite(p)
		s.address(p)
	}
}

// address gives a parcel its name at the remote.
func (s *session) address(p *parcel) {
	var named bool
	if p.topic, named = p.stream.rule.RemoteName(p.Name); !named {
		p.topic = ""
	}
	s.beginWrite(p)
}

// fetch reads on once all that was read is sent, so a stream holds little more than one read.
func (s *session) fetch(st *stream) {
	if st.reading || st.sent < len(st.parcels) || st.lane.closed() {
		return
	}
	st.reading = true
	from, seq := st.lane, st.next
	s.helpers.Go(func() {
		items, err := from.read(s.ctx, seq)
		select {
		case s.loads <- load{st, items, err}:
		case <-s.ctx.Done():
		}
	})
}

func (s *session) load(l load) {
	st := l.stream
	if st.reading = false; st.lane.closed() {
		return
	}
	if l.err != nil {
		st.pause(l.err.Error())
	}
	for _, item := range l.items {
		p := &parcel{Item: item, stream: st}
		s.address(p)
		st.parcels, st.next = append(st.parcels, p), item.Seq+1
	}
}

func (st *stream) pause(cause string) {
	st.trouble, st.resumeAt = cause, time.Now().Add(st.backoff.Next())
	st.outage.Begin(cause)
}

// finish tells the outlet of the parcels at its head whose fate is known.
func (s *session) finish(st *stream) {
	for st.sent > 0 && st.parcels[0].fate >= delivered {
		p := st.parcels[0]
		st.parcels[0] = nil
		st.parcels, st.sent = st.parcels[1:], st.sent-1
		s.endWrite(p)
		st.lane.use(p.finishIn)
		if !st.halted && st.outage.End() {
			st.trouble = ""
			st.backoff.Reset()
		}
	}
	// Whatever got past the parcel that was put off goes again too, so that the last word on a topic is the latest.
	if st.halted && st.inFlight == 0 {
		for _, p := range st.parcels[:st.sent] {
			p.fate = unsent
		}
		st.halted, st.sent = false, 0
	}
}

func (p *parcel) finishIn(o *outlet.Outlet) {
	switch p.fate {
	case delivered:
		o.Delivered(p.Item)
	case expired:
		o.Expired(p.Item)
	default:
		o.SetAside(p.Item, p.cause)
	}
}
