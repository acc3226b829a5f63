package torture

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
)

// The operator is the actor that changes rules, one change at a time.
type operator struct {
	*trial
	random  *rand.Rand
	hookURL string
	conn    *connection

	inForce  ruleSet
	ids      map[slot]string
	programs map[string]program // all that it has tried, by mark
	revision int
	pending  *change // sent, and not yet known to have been made
	latest   *change
}

type change struct {
	command string
	request any
	result  ruleSet

	// These are set when it is attempted.
	before    ruleSet
	idsBefore map[slot]string
	made      window
	makes     bool // it is the origin of a forward
}

// count notes the command, and what it did to each forward.
func (c *change) count(into counts) {
	into.add("changes", c.command)
	for s, old := range c.before {
		switch r, stays := c.result[s]; {
		case s.kind != "forward" || r == old:
		case !stays && c.command == "undo":
			into.add("edits of forwards", "undone")
		case !stays:
			into.add("edits of forwards", "removed")
		case r.to != old.to:
			into.add("edits of forwards", "another to")
		case r.mapper != old.mapper:
			into.add("edits of forwards", "other programs")
		default:
			into.add("edits of forwards", "other pins")
		}
	}
}

type reply struct {
	OK       bool
	Error    string
	Revision int
	Rules    []listedRule
	Aside    []asideItem
	Cursor   string
}

type listedRule struct {
	ID, Kind string
	Draining bool // removed, and only sending out its backlog
	fields
}

func (op *operator) run() {
	defer op.busy.Done()
	for {
		err := op.work()
		op.conn.close()
		if err == nil || errors.Is(err, errOver) {
			return
		}
		if !op.conn.explainedByFault(err) {
			op.t.Errorf("the operator: %v", err)
			return
		}
	}
}

func (op *operator) connect() (err error) {
	if op.conn, err = op.trial.connect(op.broker, h.Login{ID: "operator", Version: h.V311}, op.random); err != nil {
		return err
	}
	return op.conn.Write(h.Frame(h.SUBSCRIBE, 2, h.Uint16(1), h.Text("$ctrl/reply"), []byte{0}))
}

func (op *operator) work() error {
	if err := op.connect(); err != nil {
		return err
	}
	if err := op.settleDoubt(); err != nil {
		return err
	}
	for {
		if err := op.review(); err != nil {
			return err
		}
		if op.awaitTurn(op.random, 15*time.Millisecond); closed(op.still) || closed(op.over) {
			return nil
		}
		if err := op.attempt(op.anyChange()); err != nil {
			return err
		}
	}
}

func (op *operator) ask(command string, request any) (r reply, err error) {
	payload, err := json.Marshal(request)
	if err != nil {
		return r, err
	}
	if err := op.conn.Write(h.Message{Topic: "$ctrl/" + command, Payload: string(payload)}.Encode(h.V311, 0)); err != nil {
		return r, err
	}
	p, err := op.conn.Read(h.PUBLISH)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal([]byte(p.Payload), &r); err != nil {
		return r, fmt.Errorf("%w: the reply to %s: %w", errMisconduct, command, err)
	}
	return r, nil
}

// send asks for a change, and has it refused unless the rules are still at the revision that it was made for.
func (op *operator) send(c *change) (reply, error) {
	fields, err := json.Marshal(c.request)
	if err != nil {
		return reply{}, err
	}
	return op.ask(c.command, json.RawMessage(fmt.Appendf(nil, `{"revision": %d, %s`, op.revision, fields[1:])))
}

// settleDoubt sends again a change whose connection has broken, since a cluster's leader may still be at work on it.
// When it returns, the change is in force or never will be.
func (op *operator) settleDoubt() error {
	for began := time.Now(); op.pending != nil && op.conn.node != ""; time.Sleep(retryPause) {
		again, err := op.send(op.pending)
		if err != nil || again.OK || strings.Contains(again.Error, "discard") {
			return err
		}
		if listed, err := op.ask("rules", struct{}{}); err != nil || listed.Revision > op.revision {
			return err
		} else if time.Since(began) > h.Timeout {
			return fmt.Errorf("%w: %s was refused, and has not been made: %s", errMisconduct, op.pending.command, again.Error)
		}
	}
	return nil
}

func (op *operator) attempt(c change) error {
	if maps.Equal(c.result, op.inForce) {
		return nil
	}
	if possible, err := op.prepareDiscard(&c); !possible || err != nil {
		return err
	}
	for _, r := range c.result {
		op.programs[r.mapper.mark], op.programs[r.unmapper.mark] = r.mapper, r.unmapper
	}
	op.pending, c.before, c.idsBefore = &c, op.inForce, op.ids
	c.setOrigins()
	op.ledger.write(func(now tick) {
		c.made = window{now, never}
		op.ledger.rules.propose(c.result, now)
	})
	r, err := op.send(&c)
	switch {
	case err != nil:
		return err
	case r.OK:
		op.confirm()
	case strings.Contains(r.Error, "discard"):
		// A backlog stands in the way, and nothing may be discarded if all is to arrive.
		op.pending = nil
		op.ledger.write(func(tick) { op.ledger.rules.withdraw() })
	default:
		return fmt.Errorf("%w: %s %+v was refused: %s\nrules: %v", errMisconduct, c.command, c.request, r.Error, op.inForce)
	}
	return nil
}

func (op *operator) confirm() {
	c := op.pending
	op.revision++
	op.inForce, op.pending, op.latest = c.result, nil, c
	op.ledger.write(func(now tick) {
		op.ledger.rules.confirm(now)
		c.made.until, op.ledger.changes = now, append(op.ledger.changes, c)
	})
}

// review learns the fate of a change that a kill cut short, and requires that the broker lists
// exactly the rules that it should.
func (op *operator) review() error {
	r, err := op.ask("rules", struct{}{})
	if err != nil {
		return err
	}
	if op.pending != nil && r.Revision > op.revision {
		op.confirm()
	} else if op.pending != nil {
		op.pending = nil
		op.ledger.write(op.ledger.rules.abandon)
	}
	op.ledger.write(op.ledger.endDiscards)
	r.Rules = slices.DeleteFunc(r.Rules, func(l listedRule) bool { return l.Draining || l.Kind == "record" })
	op.ids = map[slot]string{}
	for s, rule := range op.inForce {
		want := s.fields(rule, op.hookURL)
		if i := slices.IndexFunc(r.Rules, func(l listedRule) bool { return l.Kind == s.kind && l.fields == want }); i >= 0 {
			op.ids[s] = r.Rules[i].ID
		}
	}
	if r.Revision != op.revision || len(r.Rules) != len(op.inForce) || len(op.ids) != len(op.inForce) {
		return fmt.Errorf("%w: it lists %+v\nwant revision %d with %v", errMisconduct, r, op.revision, op.inForce)
	}
	if op.latest != nil {
		return op.latest.checkIDs(op.ids)
	}
	return nil
}

// checkIDs requires that a forward keeps its ID for just as long as it keeps its to.
func (c *change) checkIDs(ids map[slot]string) error {
	for s, old := range c.before {
		if r, stays := c.result[s]; stays && s.kind == "forward" && (r.to == old.to) != (ids[s] == c.idsBefore[s]) {
			return fmt.Errorf("%w: after %s %+v, the forward %s of %s to %s is %s", errMisconduct, c.command, c.request, c.idsBefore[s], old.from, old.to, ids[s])
		}
	}
	return nil
}

// A step is one command, by its name, as apply takes it, or the fields of one.
type step map[string]any

func (op *operator) anyChange() change {
	// Only the latest change is sure to be undoable: an undo counts as a later change to the rest.
	if op.latest != nil && op.random.IntN(6) == 0 {
		return change{command: "undo", request: step{"change": op.revision}, result: maps.Clone(op.latest.before)}
	}
	result, touched := maps.Clone(op.inForce), map[slot]bool{}
	var steps []step
	needsApply := false // a forward command keeps the programs or pins that it leaves out
	count := pick(op.random, 1, 1, 1, 4)
	// Half of the changes are for forwards alone.
	among := pick(op.random, nil, nil, nil, roots, retainedRoots, retainedRoots)
	if closed(op.windDown) {
		among = retainedRoots
	} else if len(op.inForce) == 0 {
		count, among = 20, nil // so that even a short trial has most kinds of rule
	}
	for range count {
		s, r := anyRule(op.random, result)
		if among != nil {
			s, r = anyForward(op.random, among, result)
		}
		old, taken := result[s]
		if touched[s] {
			continue
		}
		touched[s] = true
		leave := taken && (r == old || op.random.IntN(4) > 0 && among == nil)
		if leave || taken && !s.replaces() {
			steps = append(steps, step{"remove": step{"id": op.ids[s]}})
			delete(result, s)
		}
		if !leave {
			steps = append(steps, step{s.kind: s.fields(r, op.hookURL)})
			result[s] = r
			losesPins := r.keep+r.moved == "" && old.keep+old.moved != ""
			needsApply = s.kind == "forward" && r.to == old.to && (r.mapper.exists() && losesPins || !r.mapper.exists() && old.mapper.exists())
		}
	}
	if len(steps) == 1 && !needsApply {
		for command, request := range steps[0] {
			return change{command: command, request: request, result: result}
		}
	}
	return change{command: "apply", request: step{"rules": steps}, result: result}
}
