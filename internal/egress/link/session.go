package link

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	// tick drives all of a session's timers. Those that count ticks are not misled if this process is held up.
	tick = 100 * time.Millisecond
	// drainTimeout is how long a session that is told to end waits for acknowledgements, so that nothing goes twice.
	drainTimeout = 500 * time.Millisecond
)

// A connectionError ends a connection for a reason that no single message can have caused.
type connectionError struct{ error }

// A session is one connection of a link. It belongs to the link's goroutine.
type session struct {
	link    *link
	target  *Target
	address mqttconn.Target
	conn    *mqttconn.Conn
	inbound outlet.Inbound
	ctx     context.Context // of the helpers
	cancel  context.CancelFunc
	workers sync.WaitGroup
	err     error
	closing bool
	// wantedBridgeBit is set if the routes called for the bit when the connection was made.
	wantedBridgeBit bool

	pongs    []func() // what to do on each PINGRESP
	lastPing time.Time

	resumption
	subscriber
	sender
	receiver
	retainedSync
	catchUp
	echoCounter
	reverseSearch
}

func newSession(l *link, conn *mqttconn.Conn, target *Target, wantedBridgeBit bool) *session {
	address := target.Addresses[l.address]
	s := &session{
		link: l, target: target, address: address, conn: conn, wantedBridgeBit: wantedBridgeBit, inbound: l.options.OpenInbound(l.name), lastPing: time.Now(),
		subscriber: newSubscriber(), sender: newSender(), retainedSync: newRetainedSync(), catchUp: catchUp{behind: conn.Resumed},
		receiver: receiver{committed: make(chan struct{}, 1), awaitingPubrel: map[uint16]bool{}},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.workers.Go(func() { newRetainedReader(address).serve(s.ctx, s.lookupRequests, s.lookupResults) })
	return s
}

func (s *session) close() {
	s.cancel()
	s.link.sessionEnds = time.Now().Add(s.conn.SessionExpiry - s.conn.Silence())
	s.conn.Close()
	s.workers.Wait()
	s.abortLookup()
	s.inbound.Close()
}

func (s *session) fail(err error) { s.err = cmp.Or(s.err, err) }

// run returns nil if ctx has ended, or no route is left.
func (s *session) run(ctx context.Context) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	stop, deadline := ctx.Done(), (<-chan time.Time)(nil)
	s.resume()
	s.sendLoopProbe()
	for s.err == nil {
		config := s.link.current()
		if len(config.routes) == 0 {
			return nil
		}
		if !s.closing && s.needsOtherConnection(config.routes) {
			s.closing, deadline = true, time.After(drainTimeout)
		}
		if !s.closing {
			s.applyConfig(config)
		}
		s.drainInbox()
		s.saveEchoes()
		s.sendAcks()
		s.send()
		s.saveEchoes()
		s.startLookup()
		s.checkRestored()
		s.reportPendingEchoes()
		s.inbound.Flush()
		_ = s.conn.Flush() // the reader reports a broken connection
		if s.closing && len(s.inflight) == 0 && len(s.pendingAcks) == 0 && s.pacer.isDone() {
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
		case loaded := <-s.reads:
			s.handleRead(loaded)
		case result := <-s.lookupResults:
			s.finishLookup(result)
		case <-ticker.C:
			s.onTick()
		case <-s.committed:
		case <-s.rateOpens:
		case <-s.link.wake:
		case <-stop:
			s.closing, stop, deadline = true, nil, time.After(drainTimeout)
		case <-deadline:
			return nil
		}
	}
	if s.closing {
		return nil
	}
	return s.err
}

func (s *session) handle(p *mqttconn.Packet) {
	switch p.Kind {
	case wire.Publish:
		s.receive(p)
	case wire.Pubrel:
		s.handlePubrel(p.ID)
	case wire.Puback, wire.Pubrec, wire.Pubcomp:
		s.handleAck(p)
	case wire.Suback, wire.Unsuback:
		s.replied(p)
	case wire.Pingresp:
		if len(s.pongs) > 0 {
			then := s.pongs[0]
			s.pongs = s.pongs[1:]
			then()
		}
	case wire.Disconnect:
		s.fail(disconnectError(p))
	default:
		s.fail(connectionError{fmt.Errorf("the remote sent a %s out of turn", p.Kind)})
	}
}

func disconnectError(p *mqttconn.Packet) error {
	if !p.Code.Failed() {
		return mqttconn.ErrClosedByRemote
	}
	err := fmt.Errorf("%w: %s", mqttconn.ErrClosedByRemote, p.Reason)
	if isPermanent(p.Code) || p.Code <= message.ProtocolError {
		return err
	}
	return connectionError{err}
}

// afterRoundTrip sends a PINGREQ and calls then on its PINGRESP, by when the remote has handled all that was
// sent before.
func (s *session) afterRoundTrip(then func()) {
	s.conn.Ping()
	s.pongs = append(s.pongs, then)
}

func (s *session) onTick() {
	s.keepAlive()
	s.awaitReplies()
	s.checkOverdue()
	s.checkCaughtUp()
	s.subscribeAgain(func(sub *subscription) bool { return sub.postponed && !s.behind })
	s.forgetOldEchoes()
	s.forgetSilentBridges()
	s.pacer.tick(len(s.inflight) > 0, s.full != nil)
	s.reconcile()
	s.reportTrouble()
	s.retryInbox()
}

func (s *session) keepAlive() {
	if s.conn.Silence() > s.conn.Keepalive {
		s.fail(connectionError{fmt.Errorf("the remote has been silent for %s", s.conn.Keepalive)})
	}
	if time.Since(s.lastPing) < s.conn.Keepalive/2 {
		return
	}
	s.lastPing = time.Now()
	s.afterRoundTrip(func() {})
	s.subscribeAgain(func(sub *subscription) bool { return sub.refusal != "" }) // the remote's ACL may have changed
	s.forgetOldWrites()
	s.forgetOldRestored()
}

func (s *session) reportTrouble() {
	if !s.subscriptionsReady() {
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
		st.source.use(func(o *outlet.Outlet) {
			o.Report(cmp.Or(st.trouble, s.refusalOf(st.route), shared))
			if st.receives() {
				o.ReportLimitation(limitation)
			}
		})
	}
}

// limitation says what cannot be done with this remote, though messages flow.
func (s *session) limitation() string {
	var all []string
	if s.conn.SessionExpiry == 0 && s.target.Session == mqttconn.Persistent {
		all = append(all, "the remote keeps no session, so messages published there during an outage are missed")
	}
	if s.lookupErr != nil {
		all = append(all, "retained values that are set at the remote may be missing or out of date here: "+s.lookupErr.Error())
	}
	return strings.Join(all, "; ")
}
