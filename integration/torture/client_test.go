package torture

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

var (
	mobileClients = []string{"c0", "c1", "c2", "c3", "c4", "c5", "c6"}
	members       = []string{"w0", "w1", "w2"}
	// A gateway is a mobile client that holds one wide filter at a time and seldom publishes, so that
	// there is mostly one right name for it. The first has clean sessions.
	gateways = []string{"gate0", "gate1", "gate2"}
	users    = map[string]string{"c4": "ops", "gate1": "ops", "reader1": "ops"}
)

const (
	// The first mobile clients have clean sessions.
	cleanMobileClients = 2
	// After so many connections with no acknowledgement, a client stays for one. On a slow machine it would never get any.
	maxIgnored = 3
)

// A client is an actor that keeps its side of MQTT, and is otherwise as awkward as it may be.
type client struct {
	*trial
	broker   target
	random   *rand.Rand
	id       string
	versions []h.Version
	durable  bool
	roams    bool // it publishes, changes its filters and starts new sessions; the others only listen
	gateway  bool
	later    *laterFilter // nil once it has been asked for
	finished func()

	// These are for one session. With no accounts there is none, and the next CONNECT starts afresh.
	accounts []*account
	lastID   uint16
	outbox
	inbox

	conn      *connection
	connected tick
	narrow    bool // the connection has a small Receive Maximum
	patient   bool // it keeps the connection through a cluster's fault
	ignored   int  // connections since the last acknowledgement

	wills []*message // whose fate the next CONNACK settles
}

var (
	errDrop     = errors.New("the client drops its connection")
	errGoodbye  = errors.New("the client sends DISCONNECT")
	errTakeOver = errors.New("the client connects again, and leaves its connection open")
	errOver     = errors.New("the trial is over")
)

func (tr *trial) newClient(id string, s target) *client {
	return &client{trial: tr, broker: s, random: tr.newRandom(), id: id, versions: h.Versions, finished: sync.OnceFunc(tr.busy.Done)}
}

// newListener makes a client whose session and one filter last from before the load to the end.
func (tr *trial) newListener(id string, s target, filter string, accounts ...*account) *client {
	s.serving().Connect(h.Login{ID: id, Resume: true}).Subscribe(2, filter).Disconnect()
	c := tr.newClient(id, s)
	c.durable, c.accounts, c.inbox = true, accounts, newInbox()
	return c
}

func (c *client) run() {
	defer c.finished()
	defer func() { c.conn.close() }()
	for !closed(c.over) {
		err := c.connect()
		if err == nil {
			err = c.serve()
		}
		switch {
		case errors.Is(err, errTakeOver):
		case errors.Is(err, errDrop), errors.Is(err, errGoodbye):
			c.conn.close()
			// The long absences build backlogs.
			c.pause(upTo(c.random, pick(c.random, time.Millisecond, 50*time.Millisecond, 50*time.Millisecond, 2*time.Second)))
		case errors.Is(err, errOver):
			return
		case !c.conn.explainedByFault(err):
			c.t.Errorf("%s: %v", c.id, err)
			return
		}
		if c.roams && (!c.durable || c.random.IntN(40) == 0) {
			c.endSession()
		}
	}
}

func (c *client) endSession() {
	c.ledger.write(func(now tick) {
		for _, a := range c.accounts {
			a.life.until = now
		}
	})
	c.accounts = nil
}

func (c *client) login() h.Login {
	login := h.Login{ID: c.id, User: users[c.id], Version: pick(c.random, c.versions...), Resume: c.accounts != nil}
	if c.narrow = !closed(c.windDown) && c.random.IntN(2) == 0; c.narrow {
		login.Props = h.Props{h.ReceiveMaximum.Int(pick(c.random, 3, 50))}
	}
	if c.durable {
		login.Props = append(login.Props, h.SessionExpiry.Int(3600))
		if !login.Resume {
			login.Version = h.V5 // no other version can replace a persistent session in one step
		}
	}
	if c.roams && c.random.IntN(2) == 0 {
		login.Will = c.anyWill(login)
	}
	return login
}

func (c *client) connect() (err error) {
	earlierWills := len(c.wills)
	login, old := c.login(), c.conn
	defer old.close()
	c.conn, err = c.trial.connect(c.broker, login, c.random)
	if login.Will != nil {
		c.ledger.write(func(tick) { c.wills[earlierWills].on = c.conn })
	}
	if err != nil {
		return err
	}
	c.ignored, c.patient = c.ignored+1, c.random.IntN(3) == 0
	if present := c.conn.Connack.SessionPresent; login.Version != h.V31 && present != login.Resume {
		return fmt.Errorf("%w: Session Present is %t", errMisconduct, present)
	}
	c.ledger.write(func(now tick) {
		c.connected = now
		if !login.Resume {
			c.abandonInflight()
		}
		c.leaveConnection(c.conn.kills, now)
		c.endWills(earlierWills, login.Resume, now)
	})
	if !login.Resume {
		c.accounts, c.inbox = []*account{c.ledger.open(c.ledger.beginSession(c.id, c.conn, c.durable))}, newInbox()
	}
	return nil
}

type reading struct {
	packet h.Packet
	err    error
}

// serve serves one connection, and returns why it ended.
func (c *client) serve() error {
	readings, done, from := make(chan reading), make(chan struct{}), c.conn
	defer close(done)
	c.running.Go(func() {
		for {
			p, err := from.Read()
			select {
			case readings <- reading{p, err}:
			case <-done:
				return
			}
		}
	})
	err := errors.Join(c.resendInflight(), c.resendFilter())
	turn, ping := c.nextTurn(c.random, time.Microsecond), time.NewTicker(h.Timeout/3)
	defer ping.Stop()
	for err == nil {
		select {
		case r := <-readings:
			if err = r.err; err == nil {
				err = c.handle(r.packet)
			}
		case <-turn:
			err = c.act()
			turn = c.nextTurn(c.random, 20*time.Millisecond)
		case <-ping.C:
			// A client with nothing to receive must not take the silence for a hang.
			if c.idle() {
				err = c.conn.Write(h.Frame(h.PINGREQ, 0))
			}
		case <-c.over:
			err = errOver
		}
	}
	if errors.Is(err, errDrop) || errors.Is(err, errGoodbye) || errors.Is(err, errTakeOver) {
		return c.leave(err, readings)
	}
	return err
}

// leave notes that the client ends its connection, before the broker can know.
func (c *client) leave(how error, readings <-chan reading) error {
	if !c.durable {
		c.endSession()
	}
	if !errors.Is(how, errGoodbye) {
		c.leaveWill(due)
		return how
	}
	waits := c.random.IntN(2) == 0
	if waits {
		c.leaveWill(discarded)
	} else {
		c.leaveWill(unsure)
	}
	err := c.conn.Write(h.Frame(h.DISCONNECT, 0))
	for waits && err == nil {
		err = (<-readings).err
	}
	if err == nil || errors.Is(err, io.EOF) {
		return how
	}
	return err
}

func (c *client) idle() bool { return len(c.inflight) == 0 && c.request == nil }

func (c *client) act() error {
	switch roll := c.random.IntN(100); {
	case c.isTimeForLaterFilter():
		return c.subscribeLater()
	case closed(c.windDown) && c.narrow:
		return errTakeOver // a backlog would be slow to come
	case closed(c.windDown):
		if c.idle() {
			c.finished()
		}
	case roll < 5 && (c.ignored >= maxIgnored && !c.idle() || c.patient && c.striking.Load()):
	case roll < 2:
		return errDrop
	case roll < 3:
		return errGoodbye
	case roll < 5:
		return errTakeOver
	case roll < 8:
		c.pause(upTo(c.random, 200*time.Millisecond))
	case !c.roams, c.gateway && roll >= 20:
	case roll < 14 || len(c.filters) == 0 && c.request == nil:
		return c.changeFilter()
	case c.gateway:
		return c.publish(1)
	default:
		return c.publish(1 + c.random.IntN(8))
	}
	return nil
}

func (c *client) handle(p h.Packet) error {
	switch p.Kind {
	case h.PUBACK, h.PUBREC, h.PUBCOMP:
		c.ignored = 0
		return c.advanceInflight(p)
	case h.PUBLISH:
		return c.take(p)
	case h.PUBREL:
		delete(c.unreleased, p.ID)
		return c.conn.Write(h.Ack(h.PUBCOMP, p.ID))
	case h.SUBACK, h.UNSUBACK:
		return c.confirmFilter(p)
	case h.PINGRESP:
		return nil
	case h.DISCONNECT:
		return fmt.Errorf("%w with %v", errSentAway, p)
	}
	return protocolError("a client in good standing", p)
}

// nextID wraps early, so that an ID which the broker has failed to free is soon used again.
func (c *client) nextID() uint16 {
	for {
		c.lastID = c.lastID%(3*maxFlights) + 1
		if c.inflightIndex(c.lastID) < 0 && (c.request == nil || c.request.id != c.lastID) {
			return c.lastID
		}
	}
}
