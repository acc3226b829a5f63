package vtmq_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/hooks/debug"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq"
	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/control"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func TestAddHookNamesWhatItCannotHonour(t *testing.T) {
	t.Parallel()
	s := newServer(t, testOptions(t))
	h.Contains(t, "the error", fmt.Sprint(s.AddHook(new(debug.Hook), nil)), `"debug"`, "StoredClients", "own storage", "OnPacketRead", "OnAuthPacket")
	h.Contains(t, "the error", fmt.Sprint(s.AddHook(ledger().Hook, "no options")), "auth-ledger", "invalid config")
	var accepted int
	for event := mqtt.OnSysInfoTick; event <= mqtt.StoredSysInfo; event++ {
		if newServer(t, testOptions(t)).AddHook(funcHook{}.on(event).Hook, nil) == nil {
			accepted++
		}
	}
	h.Equal(t, "the events that docs/embedding.md lists", accepted, 16)

	st.Must(t, s.Serve())
	connect(t, s, h.Login{ID: "no refused hook is in force"})
	h.Contains(t, "the error", fmt.Sprint(s.AddHook(allowAll().Hook, nil)), "before Serve")
}

type lifeHook struct {
	mqtt.HookBase
	calls []string
}

func (*lifeHook) Provides(event byte) bool { return event == mqtt.OnStarted || event == mqtt.OnStopped }
func (l *lifeHook) OnStarted()             { l.calls = append(l.calls, "started") }
func (l *lifeHook) OnStopped()             { l.calls = append(l.calls, "stopped") }

func (l *lifeHook) Stop() error {
	l.calls = append(l.calls, "stop")
	return nil
}

func TestAServersLife(t *testing.T) {
	t.Parallel()
	o, hook := testOptions(t), new(lifeHook)
	o.Rules = []vtmq.Rule{{Kind: virtualtopic.Forward, From: "old/#", To: []string{"new/#"}}}
	s := newServer(t, o, mqtt.HookLoadConfig{Hook: hook})
	notServing := func() {
		t.Helper()
		_, subscribed := s.Subscribe("t", func(vtmq.Message) {})
		_, ran := s.Run(vtmq.CmdStatus, vtmq.Request{})
		for _, err := range []error{subscribed, ran, s.Publish(vtmq.Message{Topic: "t"}), s.Reload(o)} {
			h.Equal(t, fmt.Sprint(err, " is ErrNotServing"), errors.Is(err, vtmq.ErrNotServing), true)
		}
	}
	notServing()
	st.Must(t, s.Serve())
	h.Contains(t, "serving again", fmt.Sprint(s.Serve()), "only once")
	st.Must(t, s.Publish(vtmq.Message{Topic: "old/a", Payload: []byte("1"), QoS: 1, Retain: true}))
	_, err := s.Subscribe("#", func(vtmq.Message) {}) // Close has to end it
	st.Must(t, err)
	st.Must(t, s.Close())
	<-s.Done()
	notServing()
	h.EqualSlices(t, "the hook's calls", hook.calls, []string{"started", "stopped", "stop"})

	o.Rules = nil
	forgetful := newServer(t, o)
	h.Contains(t, "with the rules left out", fmt.Sprint(forgetful.Serve()), "Starting would remove them", "Options.Rules")
	st.Must(t, forgetful.Close())
	o.Rules = []vtmq.Rule{}
	connect(t, serve(t, o), h.Login{ID: "c"}).Subscribe(1, "+/a").Want("new/a 1")
}

func TestBadInputIsRefused(t *testing.T) {
	t.Parallel()
	_, err := vtmq.New(new(vtmq.Options))
	h.Contains(t, "empty options", fmt.Sprint(err), "start from the defaults")
	o := testOptions(t)
	o.Limits.MaxPacketSize = 100
	s := serve(t, o)
	for want, m := range map[string]vtmq.Message{
		"empty": {}, "cannot hold + or #": {Topic: "a/#"}, "QoS": {Topic: "t", QoS: 3}, "max_packet_size": {Topic: "t", Payload: make([]byte, 100)},
	} {
		h.Contains(t, "Publish", fmt.Sprint(s.Publish(m)), want)
	}
	_, err = s.Subscribe("a/#/b", func(vtmq.Message) {})
	h.Contains(t, "Subscribe", fmt.Sprint(err), "last level")
	_, err = s.Run(vtmq.CmdForward, vtmq.Request{From: "a", To: []string{"b"}, URL: "c"})
	h.Contains(t, "Run", fmt.Sprint(err), `"url"`)
}

func TestCommands(t *testing.T) {
	t.Parallel()
	s := serve(t, testOptions(t))
	run(t, s, vtmq.CmdApply, vtmq.Request{Rules: []vtmq.Item{
		vtmq.NewItem(vtmq.CmdForward, vtmq.Request{From: "a/#", To: []string{"b/#"}}),
		vtmq.NewItem(vtmq.CmdCopy, vtmq.Request{From: "b/#", To: []string{"c/#"}}),
	}})
	h.EqualSlices(t, "explained", run(t, s, vtmq.CmdExplain, vtmq.Request{Topic: "a/1"}).Topics.Names, []string{"b/1", "c/1"})
	h.Equal(t, "a backup has data", len(run(t, s, vtmq.CmdBackup, vtmq.Request{}).Data) > 0, true)
	run(t, s, vtmq.CmdUndo, vtmq.Request{})
	h.Equal(t, "rules", len(run(t, s, vtmq.CmdRules, vtmq.Request{}).Rules), 0)

	source, err := os.ReadFile("commands.go")
	st.Must(t, err)
	for _, command := range control.Commands() {
		if !command.ForPrograms && !strings.Contains(string(source), "Command = "+strconv.Quote(command.Name)) {
			t.Errorf("the command %s has no constant", command.Name)
		}
	}
}

// Another module cannot import an internal package, so it needs an alias for each struct that it must fill in.
func TestEveryStructOfOptionsAndRequestHasAPublicName(t *testing.T) {
	t.Parallel()
	seen := map[reflect.Type]bool{reflect.TypeFor[vtmq.Item](): true} // NewItem makes it
	aliases := map[reflect.Type]bool{}
	for param := range reflect.TypeFor[func(
		vtmq.Options, vtmq.Request, vtmq.Listener, vtmq.Storage, vtmq.Auth, vtmq.Limits, vtmq.Semantic, vtmq.Remote,
		vtmq.Direct, vtmq.Cluster, vtmq.RuleSettings, vtmq.Description, vtmq.TokenSettings, vtmq.ServiceSettings,
	)]().Ins() {
		aliases[param] = true
	}
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		switch kind := typ.Kind(); {
		case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Map:
			visit(typ.Elem())
		case kind == reflect.Struct && !seen[typ]:
			if seen[typ] = true; strings.Contains(typ.PkgPath(), "vtmq/internal/") && !aliases[typ] {
				t.Errorf("%s has no alias", typ)
			}
			for field := range typ.Fields() {
				if field.IsExported() {
					visit(field.Type)
				}
			}
		}
	}
	visit(reflect.TypeFor[vtmq.Options]())
	visit(reflect.TypeFor[vtmq.Request]())
}

func TestHooksAndHandlersMayPublish(t *testing.T) {
	t.Parallel()
	s := newServer(t, testOptions(t))
	st.Must(t, s.AddHook(funcHook{publish: func(cl *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
		if pk.TopicName == "b" && cl.Net.Inline {
			return pk, s.Publish(vtmq.Message{Topic: "c", Payload: pk.Payload, QoS: 1})
		}
		return pk, nil
	}}.on(mqtt.OnPublish).Hook, nil))
	st.Must(t, s.Serve())
	_, err := s.Subscribe("a", func(m vtmq.Message) {
		if string(m.Payload) == "panic" {
			panic("in a handler")
		}
		_ = s.Publish(vtmq.Message{Topic: "b", Payload: m.Payload, QoS: 1}) // the test may end before this returns
	})
	st.Must(t, err)
	c := connect(t, s, h.Login{ID: "c"}).Subscribe(1, "c")
	c.Pub("a", "panic")
	c.Pub("a", "1")
	h.Equal(t, "received", c.Receive().Line(), "c 1")
}

// A handler ends its goroutine if it calls t.Fatal in a user's own test.
func TestCloseDoesNotWaitForAHandlerThatEndedItsGoroutine(t *testing.T) {
	t.Parallel()
	s, called := serve(t, testOptions(t)), make(chan struct{})
	_, err := s.Subscribe("t", func(vtmq.Message) {
		close(called)
		runtime.Goexit()
	})
	st.Must(t, err)
	publish(t, s, "t", "")
	<-called
	st.Must(t, s.Close())
}

func TestASlowHandlerLosesNothingAtQoS1(t *testing.T) {
	t.Parallel()
	const count = 3000
	s, start := serve(t, testOptions(t)), make(chan struct{})
	var next atomic.Int64
	cancel, err := s.Subscribe("t", func(m vtmq.Message) {
		if <-start; strings.TrimSpace(string(m.Payload)) == fmt.Sprint(next.Load()) {
			next.Add(1)
		}
	})
	st.Must(t, err)
	for i := range count {
		publish(t, s, "t", fmt.Sprintf("%1000d", i))
	}
	close(start)
	h.Eventually(t, "all messages, in order", func() bool { return next.Load() == count })
	cancel()
	h.Eventually(t, "only the publisher to be left", func() bool { return len(run(t, s, vtmq.CmdClients, vtmq.Request{}).Clients) == 1 })
}

func TestASubscriptionOutlastsItsSession(t *testing.T) {
	t.Parallel()
	s := serve(t, testOptions(t))
	var received atomic.Bool
	_, err := s.Subscribe("t", func(vtmq.Message) { received.Store(true) })
	st.Must(t, err)
	run(t, s, vtmq.CmdKick, vtmq.Request{Client: run(t, s, vtmq.CmdClients, vtmq.Request{}).Clients[0].ID})
	h.Eventually(t, "a message", func() bool {
		publish(t, s, "t", "")
		return received.Load()
	})
}

func TestTheExampleRunsInAnotherModule(t *testing.T) {
	t.Parallel()
	h.SkipIfShort(t, "go")
	checkout, err := os.Getwd()
	st.Must(t, err)
	dir := t.TempDir()
	for from, to := range map[string]string{"examples/embed/main.go": "main.go", "go.mod": "go.mod", "go.sum": "go.sum"} {
		text, err := os.ReadFile(from)
		st.Must(t, err)
		if to == "go.mod" { // with this module's requirements, the build needs no network
			text = regexp.MustCompile(`(?m)^module .*`).ReplaceAll(text, []byte("module example.test/embed"))
			text = fmt.Appendf(text, "require github.com/vtmq/vtmq v0.0.0\nreplace github.com/vtmq/vtmq => %q\n", checkout)
		}
		st.Must(t, os.WriteFile(filepath.Join(dir, to), text, 0o600))
	}
	var log strings.Builder
	example := exec.CommandContext(t.Context(), "go", "run", ".")
	example.Dir, example.Env, example.Stderr = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off", "HF_HUB_CACHE="+dir), &log
	if output, err := example.Output(); err != nil || string(output) != "new/door OPEN\n" {
		t.Errorf("the example printed %q, with error %v\n%s", output, err, &log)
	}
}
