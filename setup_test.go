package vtmq_test

import (
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/hooks/auth"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/vtmq/vtmq"
	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/access"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// Reason codes that the tests expect.
const (
	rejected      = 0x83
	badLogin      = 0x86
	notAuthorized = 0x87
)

func testOptions(t testing.TB) *vtmq.Options {
	o := vtmq.DefaultOptions()
	o.Listeners[0].URL, o.HTTP, o.Logger = "mqtt://127.0.0.1:0", "127.0.0.1:0", slog.New(slog.DiscardHandler)
	o.Storage.Dir, o.Storage.Sync, o.Semantic.Model = t.TempDir(), false, vtmq.NoModel
	return o
}

// newServer makes a server that is closed when the test ends.
func newServer(t testing.TB, o *vtmq.Options, hooks ...mqtt.HookLoadConfig) *vtmq.Server {
	t.Helper()
	s, err := vtmq.New(o)
	st.Must(t, err)
	t.Cleanup(func() { st.Must(t, s.Close()) })
	for _, hook := range hooks {
		st.Must(t, s.AddHook(hook.Hook, hook.Config))
	}
	return s
}

func serve(t testing.TB, o *vtmq.Options, hooks ...mqtt.HookLoadConfig) *vtmq.Server {
	t.Helper()
	s := newServer(t, o, hooks...)
	st.Must(t, s.Serve())
	return s
}

func dial(t testing.TB, s *vtmq.Server) *h.Client {
	t.Helper()
	conn, err := net.Dial("tcp", s.Addrs()[0].String())
	st.Must(t, err)
	return h.NewClient(t, conn)
}

// as is the login of a user whose password is its name and "-pw".
func as(user, clientID string) h.Login {
	return h.Login{ID: clientID, User: user, Password: user + "-pw"}
}

func connect(t testing.TB, s *vtmq.Server, login h.Login) *h.Client {
	t.Helper()
	return dial(t, s).MustConnect(login)
}

func run(t testing.TB, s *vtmq.Server, command vtmq.Command, request vtmq.Request) vtmq.Reply {
	t.Helper()
	reply, err := s.Run(command, request)
	st.Must(t, err)
	return reply
}

func publish(t testing.TB, s *vtmq.Server, topic, payload string) {
	t.Helper()
	st.Must(t, s.Publish(vtmq.Message{Topic: topic, Payload: []byte(payload), QoS: 1}))
}

func passwordFile(t testing.TB, users ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "passwd")
	for _, user := range users {
		_, err := access.SetPassword(path, user, []byte(user+"-pw"))
		st.Must(t, err)
	}
	return path
}

func aclFile(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "acl")
	st.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// ledger is mochi's own hook. It lets ann do anything, and bob anything but use secret/# or write to news/#.
func ledger() mqtt.HookLoadConfig {
	return mqtt.HookLoadConfig{Hook: new(auth.Hook), Config: &auth.Options{Ledger: &auth.Ledger{
		Auth: auth.AuthRules{{Username: "ann", Password: "ann-pw", Allow: true}, {Username: "bob", Password: "bob-pw", Allow: true}},
		ACL:  auth.ACLRules{{Username: "bob", Remote: "127.0.0.1:*", Filters: auth.Filters{"secret/#": auth.Deny, "news/#": auth.ReadOnly}}},
	}}}
}

func allowAll() mqtt.HookLoadConfig { return mqtt.HookLoadConfig{Hook: new(auth.AllowHook)} }

// A funcHook provides one event, for which it calls its function.
type funcHook struct {
	mqtt.HookBase
	events  []byte
	allow   func(cl *mqtt.Client, topic string) bool // for OnConnectAuthenticate and OnACLCheck
	publish func(cl *mqtt.Client, pk packets.Packet) (packets.Packet, error)
}

func (f funcHook) on(events ...byte) mqtt.HookLoadConfig {
	f.events = events
	return mqtt.HookLoadConfig{Hook: &f}
}

func (f *funcHook) Provides(event byte) bool { return slices.Contains(f.events, event) }

func (f *funcHook) OnConnectAuthenticate(cl *mqtt.Client, _ packets.Packet) bool {
	return f.allow(cl, "")
}
func (f *funcHook) OnACLCheck(cl *mqtt.Client, topic string, _ bool) bool { return f.allow(cl, topic) }
func (f *funcHook) OnPublished(cl *mqtt.Client, pk packets.Packet)        { _, _ = f.publish(cl, pk) }

func (f *funcHook) OnPublish(cl *mqtt.Client, pk packets.Packet) (packets.Packet, error) {
	return f.publish(cl, pk)
}
