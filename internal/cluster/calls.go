package cluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// leaderTimeout is how long a call waits for there to be a broker.
const leaderTimeout = 15 * time.Second

// askAgainAfter lets the edge notice that its leader has gone.
const askAgainAfter = 50 * time.Millisecond

// A call is a request to the leader from a node itself, and not from one of its clients. It carries a command,
// a request for figures or for a stored user, a peer to check against the bans, or the config file's rules.
type call struct {
	Command string        `json:"command,omitempty"`
	Caller  broker.Caller `json:"caller,omitzero"`
	Payload []byte        `json:"payload,omitempty"`

	Figures bool         `json:"figures,omitempty"`
	User    string       `json:"user,omitempty"`
	Peer    *access.Peer `json:"peer,omitempty"`

	Rules []virtualtopic.Spec `json:"rules,omitzero"`
}

type result struct {
	Refusal *message.Refusal `json:"refusal,omitempty"`
	// Rule is the index of the rule that was refused, if one was.
	Rule    *int            `json:"rule,omitempty"`
	Reply   []byte          `json:"reply,omitempty"`
	Figures *stats.Snapshot `json:"figures,omitempty"`
	User    *storage.User   `json:"user,omitempty"`
}

func (c *localBroker) handleCall(request call) (r result) {
	var err error
	switch {
	case request.Figures:
		r.Figures = new(c.Broker.Stats())
	case request.User != "":
		r.User, err = c.Broker.StoredUser(c.closing, request.User)
	case request.Peer != nil:
		err = c.Broker.CheckBans(c.closing, *request.Peer)
	case request.Rules != nil:
		err = c.Broker.Admin.SetConfigRules(request.Rules)
		if refused, ok := errors.AsType[*virtualtopic.SpecError](err); ok {
			r.Rule = &refused.Index
		}
	default:
		r.Reply, err = c.Controller.Control(request.Caller, request.Command, request.Payload, nil)
	}
	if err != nil {
		r.Refusal = message.AsRefusal(err, message.Rejected)
	}
	return r
}

func (up *uplink) deliverResult(id uint64, body []byte) error {
	var r result
	err := json.Unmarshal(body, &r)
	up.callMu.Lock()
	defer up.callMu.Unlock()
	if waiting := up.calls[id]; waiting != nil && err == nil {
		delete(up.calls, id)
		waiting <- r
	}
	return err
}

// call sends c to the leader and waits for the result. It never retries: if the leader goes away meanwhile,
// the error says that the call may or may not have taken effect.
func (e *Edge) call(c call, timeout time.Duration) (result, error) {
	e.mu.RLock()
	if attached := e.attached; e.up == nil && e.refusal == nil {
		e.mu.RUnlock()
		wait.For(attached, timeout)
		e.mu.RLock()
	}
	up, refusal := e.up, e.refusal
	if e.mu.RUnlock(); up == nil {
		return result{}, cmp.Or(refusal, errNoLeader)
	}
	id, waiting := e.lastID.Add(1), make(chan result, 1)
	up.callMu.Lock()
	up.calls[id] = waiting
	up.callMu.Unlock()
	up.put(opCall, id, toJSON(c))
	up.flush()
	select {
	case r := <-waiting:
		switch {
		case r.Rule != nil:
			return r, &virtualtopic.SpecError{Index: *r.Rule, Err: r.Refusal}
		case r.Refusal != nil:
			return r, r.Refusal
		}
		return r, nil
	case <-up.done:
		return result{}, errCommandInDoubt
	}
}

// Control implements broker.Controller, for the HTTP port.
func (e *Edge) Control(caller broker.Caller, command string, payload []byte, refused error) ([]byte, error) {
	r, err, began := result{}, refused, time.Now()
	if caller.Via += " at " + e.name; err == nil {
		request := call{Caller: caller, Command: command, Payload: payload}
		// A question has no effect to be in doubt about, so the next leader answers it.
		for r, err = e.call(request, leaderTimeout); errors.Is(err, errCommandInDoubt) && control.OnlyReads(command, payload); {
			if time.Sleep(askAgainAfter); time.Since(began) > leaderTimeout {
				r, err = result{}, errNoLeader
				break
			}
			r, err = e.call(request, leaderTimeout)
		}
	}
	if r.Reply == nil {
		r.Reply = control.Encode(control.Reply{Error: cmp.Or(err, errFrame).Error()})
	}
	return r.Reply, err
}

// Stats are the whole cluster's, or nil while it has no leader.
func (e *Edge) Stats() *stats.Snapshot {
	r, _ := e.call(call{Figures: true}, 0)
	return r.Figures
}
