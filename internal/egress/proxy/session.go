package proxy

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/egress/mqttconn"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	// tick drives all of a session's timers. Those that count ticks are not misled if this process is held up.
	tick = 100 * time.Millisecond
	// farewell is how long a session that is told to end waits for acknowledgements, so that nothing goes twice.
	farewell = 500 * time.Millisecond
)

// An unrelated error is an end of a connection for which no message can be to blame.
type unrelated struct{ error }

// A session is one connection of a link. It belongs to the link's goroutine.
type session struct {
	link    *link
	conn    *mqttconn.Conn
	inlet   outlet.Inlet
	ctx     context.Context // of the helpers
	cancel  context.CancelFunc
	helpers sync.WaitGroup
	err     error
	leaving bool

	pongs    []func() // what to do on each PINGRESP
	lastPing time.Time

	resumption
	subscriber
	sender
	receiver
	mirror
	catchUp
}

func newSession(l *link, conn *mqttconn.Conn, target *mqttconn.Target) *session {
	s := &session{
		link: l, conn: conn, inlet: l.options.OpenInlet(l.name), lastPing: time.Now(),
		subscriber: newSubscriber(), sender: newSender(), mirror: newMirror(), catchUp: catchUp{behind: conn.Resumed},
		receiver: receiver{committed: make(chan struct{}, 1), unreleased: map[uint16]bool{}},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.helpers.Go(func() { newAsker(*target).serve(s.ctx, s.questions, s.answers) })
	return s
}

func (s *session) close() {
	s.cancel()
	s.link.sessionEnds = time.Now().Add(s.conn.SessionExpiry - s.conn.Silence())
	s.conn.Close()
	s.helpers.Wait()
	s.keepDoubts()
	s.inlet.Close()
}

func (s *session) fail(err error) { s.err = cmp.Or(s.err, err) }

// run returns nil if ctx has ended, or no route is left.
func (s *session) run(ctx context.Context) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	stop, deadline := ctx.Done(), (<-chan time.Time)(nil)
	s.resume()
	s.greet()
	for s.err == nil {
		orders := s.link.current()
		if len(orders.routes) == 0 {
			return nil
		}
		s.follow(orders)
		s.takeIn()
		s.acknowledge()
		s.send()
		s.linger()
		s.inlet.Flush()
		s.conn.Flush()
		if s.leaving && len(s.flights) == 0 && len(s.owed) == 0 && s.echoed() {
			return nil
		}

		select {
		case batch, open := <-s.conn.Incoming():
			for i := range batch {
				s.handle(&batch[i])
			}
			if !open {
				s.fail(s.conn.Err())
			}
		case loaded := <-s.loads:
			s.load(loaded)
		case answer := <-s.answers:
			s.learn(answer)
		case <-ticker.C:
			s.onTick()
		case <-s.committed:
		case <-s.rateOpens:
		case <-s.link.wake:
		case <-stop:
			s.leaving, stop, deadline = true, nil, time.After(farewell)
		case <-deadline:
			return nil
		}
	}
	if s.leaving {
		return nil
	}
	return s.err
}

func (s *session) handle(p *mqttconn.Packet) {
	switch p.Kind {
	case wire.Publish:
		s.receive(p)
	case wire.Pubrel:
		s.release(p.ID)
	case wire.Puback, wire.Pubrec, wire.Pubcomp:
		s.acknowledged(p)
	case wire.Suback, wire.Unsuback:
		s.replied(p)
	case wire.Pingresp:
		if len(s.pongs) > 0 {
			then := s.pongs[0]
			s.pongs = s.pongs[1:]
			then()
		}
	case wire.Disconnect:
		s.fail(dismissal(p))
	default:
		s.fail(unrelated{fmt.Errorf("the remote sent a %s out of turn", p.Kind)})
	}
}

func dismissal(p *mqttconn.Packet) error {
	if !p.Code.Failed() {
		return mqttconn.ErrHungUp
	}
	err := fmt.Errorf("%w: %s", mqttconn.ErrHungUp, p.Reason)
	if refusesForGood(p.Code) || p.Code <= message.ProtocolError {
		return err
	}
	return unrelated{err}
}

// after calls then once the remote has dealt with all that was sent so far.
func (s *session) after(then func()) {
	s.conn.Ping()
	s.pongs = append(s.pongs, then)
}

func (s *session) onTick() {
	s.keepAlive()
	s.awaitReplies()
	s.checkOverdue()
	s.checkCaughtUp()
	s.pacer.tick(len(s.flights) > 0, s.full != nil)
	s.reconcile()
	s.reportTrouble()
	s.retryTakeIn()
}

func (s *session) keepAlive() {
	if s.conn.Silence() > s.conn.Keepalive {
		s.fail(unrelated{fmt.Errorf("the remote has been silent for %s", s.conn.Keepalive)})
	}
	if time.Since(s.lastPing) < s.conn.Keepalive/2 {
		return
	}
	s.lastPing = time.Now()
	s.after(func() {})
	s.retryRefused()
	s.forgetOldWrites()
	s.forgetOldCarried()
}

func (s *session) reportTrouble() {
	if !s.inForce() {
		return
	}
	var shared string
	switch {
	case s.full != nil:
		shared = "the remote's messages wait there: " + s.full.Error()
	case s.link.unacknowledged:
		shared = errUnacknowledged.Error()
	}
	limitation := s.limitation()
	for _, st := range s.streams {
		st.lane.use(func(o *outlet.Outlet) {
			o.Report(cmp.Or(st.trouble, s.refusalOf(st.filter), shared))
			o.ReportLimitation(limitation)
		})
	}
}

// limitation says what cannot be done with this remote, though messages flow.
func (s *session) limitation() string {
	var all []string
	if s.conn.SessionExpiry == 0 {
		all = append(all, "the remote keeps no session, so messages published there during an outage are missed")
	}
	if s.askFailure != nil {
		all = append(all, "retained values that are set at the remote may be missing or out of date here: "+s.askFailure.Error())
	}
	return strings.Join(all, "; ")
}
