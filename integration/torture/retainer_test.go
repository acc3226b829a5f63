package torture

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// Retained values have roots of their own, on which the only rules are forwards.
var (
	retainedRoots  = []string{"r/a", "r/b", "r/c", "r/d"}
	retainedLeaves = []string{"u", "v", "w", "x", "y", "z"}
	wideReaders    = []string{"reader0", "reader1", "reader2"}
)

const (
	retainerID   = "retainer"
	wideRetained = "r/#"
)

// The retainer is the actor that sets, clears and reads retained values. It takes one step after
// another, so only changes of rules and kills race with it.
type retainer struct {
	*trial
	random     *rand.Rand
	conn       *connection            // the one last used
	lines      map[string]*connection // by client ID
	readers    map[string]*account
	values     []*message      // by number
	lastRead   map[string]tick // when each client ID began its latest
	unanswered []*access       // the writes that may yet take effect
}

// An access is a write or a read of retained values.
type access struct {
	window

	node string

	write    *message
	clears   bool
	optional bool      // it may not have taken effect
	batch    []*access // it and the later writes that were sent with it

	reader string
	roots  []string           // that it read through narrow filters; with none, it used the wide one
	got    map[string]version // by topic
	// repeated is set if a value came again, which may be from the read that began at previous.
	repeated string
	previous tick
}

func (tr *trial) newRetainer() *retainer {
	return &retainer{trial: tr, random: tr.newRandom(), lines: map[string]*connection{}, readers: map[string]*account{}, lastRead: map[string]tick{}}
}

func (r *retainer) run() {
	defer r.busy.Done()
	for ; !closed(r.still) && !closed(r.over); r.awaitTurn(r.random, 10*time.Millisecond) {
		step := pick(r.random, r.write, r.write, r.readNarrow, r.readWide)
		if r.unanswered != nil {
			step = r.endUnanswered
		}
		err := step()
		if err == nil {
			continue
		}
		if !r.conn.explainedByFault(err) {
			r.t.Errorf("the retainer: %v", err)
			return
		}
		r.conn.close()
		delete(r.lines, r.conn.login.ID)
	}
}

// endUnanswered takes over from the connection that broke, after which nothing more of that can take effect.
func (r *retainer) endUnanswered() error {
	if err := r.use(retainerID); err != nil {
		return err
	}
	r.ledger.write(func(now tick) {
		for _, a := range r.unanswered {
			a.until = now
		}
	})
	r.unanswered = nil
	return nil
}

// use picks the connection of a client ID, and connects it anew after a kill, and now and then to reach another node.
func (r *retainer) use(id string) (err error) {
	if r.conn = r.lines[id]; r.conn != nil && r.conn.kills == r.broker.restarts() && r.random.IntN(50) > 0 {
		return nil
	}
	if a := r.readers[id]; a != nil {
		r.ledger.write(func(now tick) { a.life.until = min(a.life.until, now) })
	}
	r.conn.close()
	r.conn, err = r.connect(r.broker, h.Login{ID: id, User: users[id], Version: pick(r.random, h.Versions...)}, r.random)
	if r.lines[id] = r.conn; err == nil {
		r.readers[id] = r.ledger.beginSession(id, r.conn, false)
	}
	return err
}

func (r *retainer) write() error {
	if err := r.use(retainerID); err != nil {
		return err
	}
	var writes []*access
	var packets [][]byte
	for i := range 1 + r.random.IntN(4) {
		m := &message{number: len(r.values), root: pick(r.random, retainedRoots...), leaf: pick(r.random, retainedLeaves...), level: r.random.IntN(levels), padding: anyPadding(r.random)}
		a, payload := &access{node: r.conn.node, write: m, clears: r.random.IntN(8) == 0}, m.payload("")
		if r.values = append(r.values, m); a.clears {
			payload = ""
		}
		writes = append(writes, a)
		packets = append(packets, h.Message{Topic: m.topic(), Payload: payload, QoS: 1, Retain: true}.Encode(r.conn.Version, uint16(i+1)))
	}
	from, err := r.ledger.now(), r.conn.Write(packets...)
	for i, a := range writes {
		if err == nil {
			err = r.await(h.PUBACK, uint16(i+1))
		}
		r.ledger.write(func(now tick) {
			if a.window, a.optional, a.batch = (window{from, now}), err != nil, writes[i:]; err != nil {
				a.until, r.unanswered = never, append(r.unanswered, a)
			}
			if r.ledger.accesses = append(r.ledger.accesses, a); err == nil && !a.clears {
				r.ledger.syncs = append(r.ledger.syncs, a.window)
			}
		})
	}
	return err
}

func (r *retainer) await(kind h.Kind, id uint16) error {
	p, err := r.conn.Read(kind)
	if err == nil && (p.ID != id || slices.Max(append(p.Codes, p.Code)) >= 0x80) {
		return protocolError("the retainer", p)
	}
	return err
}

func (r *retainer) readNarrow() error {
	if err := r.use(retainerID); err != nil {
		return err
	}
	a := &access{reader: retainerID, roots: pick(r.random, retainedRoots, []string{pick(r.random, retainedRoots...)})}
	var filters []string
	for _, root := range a.roots {
		filters = append(filters, root+"/#")
	}
	return r.read(a, filters...)
}

// readWide mostly gives up its filter afterwards, so that only some forwards find it held.
func (r *retainer) readWide() error {
	id := pick(r.random, wideReaders...)
	if err := r.use(id); err != nil {
		return err
	}
	err := r.changeFilters(id, filterSet{wideRetained: {}}, func() error { return r.read(&access{reader: id}, wideRetained) })
	if err != nil || r.random.IntN(4) == 0 {
		return err
	}
	return r.changeFilters(id, filterSet{}, func() error {
		packet := h.Frame(h.UNSUBSCRIBE, 2, h.Uint16(1), h.Props{}.Encode(r.conn.Version), h.Text(wideRetained))
		if err := r.conn.Write(packet); err != nil {
			return err
		}
		return r.await(h.UNSUBACK, 1)
	})
}

func (r *retainer) changeFilters(id string, result filterSet, exchange func() error) error {
	filters := r.readers[id].filters
	r.ledger.write(func(now tick) { filters.propose(result, now) })
	err := exchange()
	if err == nil {
		r.ledger.write(filters.confirm)
	}
	return err
}

// read subscribes, and takes the retained values that come before a message which it sends to itself.
func (r *retainer) read(a *access, filters ...string) error {
	marker := path.Join("marker", a.reader)
	body := slices.Concat(h.Uint16(1), h.Props{}.Encode(r.conn.Version))
	for _, filter := range append(filters, marker) {
		body = slices.Concat(body, h.Text(filter), []byte{1})
	}
	a.from, a.node, a.got = r.ledger.now(), r.conn.node, map[string]version{}
	a.previous, r.lastRead[a.reader] = r.lastRead[a.reader], a.from
	own := fmt.Sprint(a.from)
	err := r.conn.Write(h.Frame(h.SUBSCRIBE, 2, body), h.Message{Topic: marker, Payload: own, QoS: 1}.Encode(r.conn.Version, 2))
	for err == nil {
		var p h.Packet
		if p, err = r.conn.Read(h.PUBLISH); err != nil {
			return err
		}
		if p.Retain {
			v, known := identify(p.Payload, len(p.Payload), r.values)
			if !known || p.QoS != 1 {
				return protocolError("a subscription to retained values", p)
			} else if p.Dup || a.got[p.Topic].message != nil {
				a.repeated = p.String()
			}
			a.got[p.Topic] = v
		} else if p.Topic == marker && p.Payload != own {
			a.repeated = p.String()
		}
		if err = r.conn.Write(h.Ack(h.PUBACK, p.ID)); err == nil && p.Payload == own {
			r.ledger.write(func(now tick) { a.until, r.ledger.accesses = now, append(r.ledger.accesses, a) })
			return cmp.Or(r.await(h.SUBACK, 1), r.await(h.PUBACK, 2))
		}
	}
	return err
}
