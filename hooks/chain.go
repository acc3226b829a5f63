package hooks

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"
	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/virtualtopic"
)

// unsupported lists the events that vtmq never raises, under the reason that Add gives.
var unsupported = []struct {
	reason string
	events map[byte]string
}{
	{"vtmq has its own storage", map[byte]string{
		mqtt.StoredClients: "StoredClients", mqtt.StoredSubscriptions: "StoredSubscriptions", mqtt.StoredSysInfo: "StoredSysInfo",
		mqtt.StoredInflightMessages: "StoredInflightMessages", mqtt.StoredRetainedMessages: "StoredRetainedMessages",
		mqtt.OnRetainMessage: "OnRetainMessage", mqtt.OnRetainedExpired: "OnRetainedExpired", mqtt.OnClientExpired: "OnClientExpired",
	}},
	{"vtmq delivers messages without mochi", map[byte]string{
		mqtt.OnSelectSubscribers: "OnSelectSubscribers", mqtt.OnPublishDropped: "OnPublishDropped", mqtt.OnRetainPublished: "OnRetainPublished",
		mqtt.OnQosPublish: "OnQosPublish", mqtt.OnQosComplete: "OnQosComplete", mqtt.OnQosDropped: "OnQosDropped",
		mqtt.OnPacketIDExhausted: "OnPacketIDExhausted", mqtt.OnSysInfoTick: "OnSysInfoTick",
	}},
	{"vtmq reads and writes packets without mochi", map[byte]string{
		mqtt.OnPacketRead: "OnPacketRead", mqtt.OnPacketEncode: "OnPacketEncode", mqtt.OnPacketSent: "OnPacketSent",
		mqtt.OnPacketProcessed: "OnPacketProcessed",
	}},
	{"vtmq has no enhanced authentication", map[byte]string{mqtt.OnAuthPacket: "OnAuthPacket"}},
}

var errHookPanicked = errors.New("a hook has failed")

// A Chain is the mochi hooks that a program has added, in the order in which they run.
// All calls of Add must come before the chain is given to a Server or a broker.
type Chain struct {
	// Logins are the built-in hooks, which are asked before the added ones.
	Logins *LoginHooks

	log *slog.Logger
	// failureLog keeps a hook that fails for every message from flooding the log.
	failureLog *rate.Limiter
	// clients makes the mqtt.Client values that hooks are given. It never serves.
	clients *mqtt.Server
	all     []mqtt.Hook
	byEvent [mqtt.StoredSysInfo + 1][]mqtt.Hook

	// connected has the *mqtt.Client of each client ID on this node, for the will hooks.
	connected sync.Map
	willsSent sync.WaitGroup
}

// NewChain returns an empty chain, whose hooks will log to log.
func NewChain(log *slog.Logger) *Chain {
	return &Chain{Logins: newLoginHooks(log), log: log, failureLog: rate.NewLimiter(1, 50), clients: newMochi()}
}

// Add initialises a hook and appends it. It refuses one that provides an event that would never be raised.
func (ch *Chain) Add(hook mqtt.Hook, config any) error {
	var refusals []string
	for _, group := range unsupported {
		var names []string
		for event, name := range group.events {
			if hook.Provides(event) {
				names = append(names, name)
			}
		}
		if slices.Sort(names); len(names) > 0 {
			refusals = append(refusals, fmt.Sprintf("%s (%s)", strings.Join(names, ", "), group.reason))
		}
	}
	if len(refusals) > 0 {
		return fmt.Errorf("hook %q provides what would never be called: %s", hook.ID(), strings.Join(refusals, "; "))
	}
	hook.SetOpts(ch.log.With("hook", hook.ID()), &mqtt.HookOptions{Capabilities: ch.clients.Options.Capabilities})
	if err := hook.Init(config); err != nil {
		return fmt.Errorf("hook %q: %w", hook.ID(), err)
	}
	ch.all = append(ch.all, hook)
	for event := range ch.byEvent {
		if hook.Provides(byte(event)) {
			ch.byEvent[event] = append(ch.byEvent[event], hook)
		}
	}
	return nil
}

// Provides reports whether some hook provides one of the events.
func (ch *Chain) Provides(events ...byte) bool {
	return slices.ContainsFunc(events, func(event byte) bool { return len(ch.byEvent[event]) > 0 })
}

func (ch *Chain) seesMessages() bool {
	return ch.Provides(mqtt.OnACLCheck, mqtt.OnPublish, mqtt.OnPublished)
}

// ForBroker returns what a broker must do for these hooks.
func (ch *Chain) ForBroker() broker.Hooks {
	h := broker.Hooks{RelayOnly: ch.seesMessages(), EdgeACL: ch.Provides(mqtt.OnACLCheck)}
	if ch.Provides(mqtt.OnWill) {
		h.Will = ch.onWill
	}
	if ch.Provides(mqtt.OnWillSent) {
		h.WillSent = ch.onWillSent
	}
	return h
}

// Started raises OnStarted.
func (ch *Chain) Started() { ch.notify(mqtt.OnStarted, mqtt.Hook.OnStarted) }

// Stop raises OnStopped and stops every hook. Close the brokers and the Server first.
func (ch *Chain) Stop() (err error) {
	ch.willsSent.Wait()
	ch.notify(mqtt.OnStopped, mqtt.Hook.OnStopped)
	for _, hook := range ch.all {
		if failed := ch.guard(hook, mqtt.Hook.Stop); failed != nil {
			err = errors.Join(err, fmt.Errorf("stop hook %q: %w", hook.ID(), failed))
		}
	}
	return err
}

// guard makes one call to a hook, logs its failure, and turns a panic into errHookPanicked. Recovering is safe
// even where the broker holds a lock, because only the hook's own frames are unwound.
func (ch *Chain) guard(hook mqtt.Hook, call func(mqtt.Hook) error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			if err = errHookPanicked; ch.failureLog.Allow() {
				ch.log.Error("a hook panicked", "hook", hook.ID(), "panic", fault, "stack", string(debug.Stack()))
			}
		} else if _, isCode := errors.AsType[packets.Code](err); err != nil && !isCode && ch.failureLog.Allow() {
			ch.log.Error("a hook failed", "hook", hook.ID(), "error", err)
		}
	}()
	return call(hook)
}

// run calls the hooks of an event until one fails.
func (ch *Chain) run(event byte, call func(mqtt.Hook) error) error {
	for _, hook := range ch.byEvent[event] {
		if err := ch.guard(hook, call); err != nil {
			return err
		}
	}
	return nil
}

// notify calls every hook of an event that decides nothing.
func (ch *Chain) notify(event byte, call func(mqtt.Hook)) {
	for _, hook := range ch.byEvent[event] {
		_ = ch.guard(hook, func(hook mqtt.Hook) error { call(hook); return nil }) // guard has logged a panic
	}
}

// anyAllows reports whether some hook of an event says yes, as mochi does. A panic is a final no.
func (ch *Chain) anyAllows(event byte, ask func(mqtt.Hook) bool) (allowed bool) {
	for _, hook := range ch.byEvent[event] {
		if ch.guard(hook, func(hook mqtt.Hook) error { allowed = ask(hook); return nil }) != nil || allowed {
			break
		}
	}
	return allowed
}

// permits reports whether the ACL hooks, if there are any, let a client read or write a topic.
func (ch *Chain) permits(cl *mqtt.Client, topic string, write bool) bool {
	return len(ch.byEvent[mqtt.OnACLCheck]) == 0 || cl.Net.Inline ||
		ch.anyAllows(mqtt.OnACLCheck, func(hook mqtt.Hook) bool { return hook.OnACLCheck(cl, virtualtopic.WithoutReplay(topic), write) })
}
