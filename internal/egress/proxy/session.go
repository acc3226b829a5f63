package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	// maxUnanswered is how many pings a remote may answer while it acknowledges no message.
	maxUnanswered = 4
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
	if len(s.flights) > 0 && len(s.pongs) == 0 {
		if s.unanswered++; s.unanswered > maxUnanswered {
			s.fail(errors.New("the remote does not acknowledge what it is sent"))
		}
	}
	s.lastPing = time.Now()
	s.after(func() {})
	s.retryRefused()
	s.forgetOldWrites()
}

func (s *session) reportTrouble() {
	if !s.inForce() {
		return
	}
	for _, st := range s.streams {
		trouble := cmp.Or(st.trouble, s.refusalOf(st.filter))
		if trouble == "" && s.full != nil {
			trouble = "the remote's messages wait there: " + s.full.Error()
		}
		st.lane.report(trouble)
	}
}
