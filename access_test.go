package vtmq_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	mqtt "github.com/mochi-mqtt/server/v2"

	"github.com/vtmq/vtmq"
	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/access"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic/direct"
)

// rightsOf says what a login gets over MQTT, and adds "+http" if it may use the HTTP API.
func rightsOf(t *testing.T, s *vtmq.Server, login h.Login) string {
	t.Helper()
	rights := "refused"
	if c := dial(t, s); c.Connect(login).Code == 0 {
		rights = map[bool]string{true: "operator", false: "client"}[c.Control("status", "{}").OK]
		c.Disconnect()
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, fmt.Sprint("http://", s.HTTPAddr(), "/api/status"), strings.NewReader("{}"))
	st.Must(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth(login.User, login.Password)
	response, err := http.DefaultClient.Do(request)
	st.Must(t, err)
	if response.Body.Close(); response.StatusCode == http.StatusOK {
		rights += "+http"
	}
	return rights
}

func TestHooksNeverOpenWhatTheOptionsClose(t *testing.T) {
	t.Parallel()
	file, operators := passwordFile(t, "root", "ann"), []string{"root", "bob"}
	aclOnly := funcHook{allow: func(*mqtt.Client, string) bool { return true }}.on(mqtt.OnACLCheck)
	panics := funcHook{allow: func(*mqtt.Client, string) bool { panic("in a hook") }}.on(mqtt.OnConnectAuthenticate)
	logins := []h.Login{as("root", ""), {User: "root", Password: "guess"}, as("ann", ""), as("bob", ""), {}, as(access.InProcessUser, "")}
	type hooks = []mqtt.HookLoadConfig
	for _, tt := range []struct {
		name  string
		auth  *vtmq.Auth
		hooks hooks
		want  string // for each of logins
	}{
		{"neither", nil, nil, "operator+http operator+http operator+http operator+http operator+http refused"},
		{"a ledger alone", nil, hooks{ledger()}, "refused refused client client refused refused"},
		{"one hook is enough, as in mochi", nil, hooks{ledger(), allowAll()}, "client client client client client refused"},
		{"a panic refuses", nil, hooks{panics, allowAll()}, "refused refused refused refused refused refused"},
		{"an ACL hook alone", nil, hooks{aclOnly}, "client client client client client refused"},
		{"passwords and a hook that allows all", &vtmq.Auth{PasswordFile: file, Operators: operators}, hooks{allowAll()},
			"operator+http refused client refused refused refused"},
		{"passwords and a ledger", &vtmq.Auth{PasswordFile: file, Operators: operators}, hooks{ledger()},
			"refused+http refused client refused refused refused"},
		{"operators with no passwords", &vtmq.Auth{AllowAnonymous: true, Operators: operators}, hooks{allowAll()},
			"client client client client client refused"},
		{"logins left to a ledger", &vtmq.Auth{PasswordFile: file, Operators: operators, HookLogins: true}, hooks{ledger()},
			"operator+http refused client client refused refused"},
		{"logins left to a hook that allows all", &vtmq.Auth{PasswordFile: file, Operators: operators, HookLogins: true}, hooks{allowAll()},
			"operator+http refused client client client refused"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			o := testOptions(t)
			o.Auth = tt.auth
			s, got := serve(t, o, tt.hooks...), []string{}
			for _, login := range logins {
				got = append(got, rightsOf(t, s, login))
			}
			h.Equal(t, "rights", strings.Join(got, " "), tt.want)
		})
	}
}

// Check opens no port, so these servers never listen beyond loopback.
func TestOnlyALoginHookStandsInForAnAuthSection(t *testing.T) {
	t.Parallel()
	o := testOptions(t)
	o.Listeners[0].URL = "mqtt://0.0.0.0:0"
	_, err := newServer(t, o, funcHook{}.on(mqtt.OnACLCheck, mqtt.OnPublish)).Check()
	h.Contains(t, "the error", fmt.Sprint(err), "not a loopback address")
	_, err = newServer(t, o, ledger()).Check()
	st.Must(t, err)

	o = testOptions(t)
	o.Auth = &vtmq.Auth{HookLogins: true}
	h.Contains(t, "the error", fmt.Sprint(newServer(t, o).Serve()), "no hook provides OnConnectAuthenticate")
}

func TestTheACLFileAndTheHooksMustBothAllow(t *testing.T) {
	t.Parallel()
	o := testOptions(t)
	o.Auth = &vtmq.Auth{HookLogins: true, ACLFile: aclFile(t, "user bob\ntopic secret/#\ntopic open/#\npattern deny closed/#\n")}
	s := serve(t, o, ledger())
	received := make(chan string, 10)
	_, err := s.Subscribe("#", func(m vtmq.Message) { received <- m.Topic })
	st.Must(t, err)
	bob := connect(t, s, as("bob", "bob"))
	for topic, want := range map[string]byte{"secret/a": notAuthorized, "other/a": notAuthorized, "open/a": 0} {
		h.Equal(t, "the code for "+topic, bob.Publish(h.Message{Topic: topic, QoS: 1}).Code, want)
	}
	publish(t, s, "closed/a", "no ACL limits the program")
	h.Eventually(t, "two messages", func() bool { return len(received) == 2 })
	h.EqualSlices(t, "received", []string{<-received, <-received}, []string{"open/a", "closed/a"})
}

func TestAnACLHookSeesNoUnverifiedUserName(t *testing.T) {
	t.Parallel()
	o := testOptions(t)
	o.Auth = &vtmq.Auth{AllowAnonymous: true}
	s := serve(t, o, funcHook{allow: func(cl *mqtt.Client, _ string) bool { return string(cl.Properties.Username) == "root" }}.on(mqtt.OnACLCheck))
	h.Equal(t, "the code", connect(t, s, as("root", "c")).Publish(h.Message{Topic: "t", QoS: 1}).Code, notAuthorized)
}

func TestAnACLHookIsAskedForEachMessage(t *testing.T) {
	t.Parallel()
	var revoked atomic.Bool
	s := serve(t, testOptions(t), funcHook{allow: func(_ *mqtt.Client, topic string) bool { return topic != "t" || !revoked.Load() }}.on(mqtt.OnACLCheck))
	c := connect(t, s, h.Login{ID: "c"}).Subscribe(1, "t")
	c.Pub("t", "1")
	revoked.Store(true)
	h.Equal(t, "the code", c.Publish(h.Message{Topic: "t", Payload: "2", QoS: 1}).Code, notAuthorized)
	publish(t, s, "t", "3")
	c.Want("t 1")
}

func TestABindFromBeforeTheACLHookCarriesNothing(t *testing.T) {
	t.Parallel()
	o := testOptions(t)
	o.Auth = &vtmq.Auth{PasswordFile: passwordFile(t, "bob")}
	s := serve(t, o)
	connect(t, s, as("bob", "bob")).MustControl("bind", `{"to":"secret/#"}`)
	st.Must(t, s.Close())
	bob := connect(t, serve(t, o, ledger()), as("bob", "bob"))
	h.Equal(t, "the code", bob.Publish(h.Message{Topic: "$me/a", QoS: 1}).Code, notAuthorized)
}

func TestDirectDeliveryGoesThroughTheACLHook(t *testing.T) {
	t.Parallel()
	s := serve(t, testOptions(t), ledger())
	dialAs := func(user string) *direct.Client {
		c, err := direct.Dial(t.Context(), fmt.Sprint("mqtt://", s.Addrs()[0]), direct.Options{ClientID: user, Username: user, Password: user + "-pw"})
		st.Must(t, err)
		t.Cleanup(func() { c.Close() })
		return c
	}
	received := make(chan direct.Message, 10)
	st.Must(t, dialAs("bob").Subscribe(t.Context(), "+/d", func(m direct.Message) { received <- m }))
	ann := dialAs("ann")
	st.Must(t, ann.Publish(t.Context(), "secret/d", nil))
	st.Must(t, ann.Publish(t.Context(), "open/d", nil))
	h.Eventually(t, "a message", func() bool { return len(received) > 0 })
	m := <-received
	h.Equal(t, "the first message", fmt.Sprint(m.Topic, " ", m.Direct), "open/d false")
}

func TestAReloadKeepsTheLoginsOfHooks(t *testing.T) {
	t.Parallel()
	o := testOptions(t)
	o.Auth = &vtmq.Auth{PasswordFile: passwordFile(t, "root"), Operators: []string{"root"}, HookLogins: true}
	s := serve(t, o, ledger())
	root, bob := connect(t, s, as("root", "root")), connect(t, s, as("bob", "bob"))
	st.Must(t, access.DeleteUser(o.Auth.PasswordFile, "root"))
	st.Must(t, s.Reload(o))
	h.Equal(t, "the removed user's DISCONNECT", root.WaitClosed().Code, notAuthorized)
	bob.Ping()
}

func TestHooksSeeTheRealConnection(t *testing.T) {
	t.Parallel()
	o := testOptions(t)
	o.Listeners = append(o.Listeners, vtmq.Listener{URL: "ws://127.0.0.1:0"})
	seen := make(chan string, 2)
	s := serve(t, o, funcHook{allow: func(cl *mqtt.Client, _ string) bool {
		_, plain := cl.Net.Conn.(*net.TCPConn)
		seen <- fmt.Sprint(cl.Net.Listener, " ", plain, " ", strings.HasPrefix(cl.Net.Remote, "127.0.0.1:"), " ", cl.Properties.ProtocolVersion)
		return true
	}}.on(mqtt.OnConnectAuthenticate))
	connect(t, s, h.Login{ID: "tcp", Version: h.V311})
	h.NewClient(t, h.DialWebSocket(t, fmt.Sprint("ws://", s.Addrs()[1]))).MustConnect(h.Login{ID: "ws"})
	h.EqualSlices(t, "seen", []string{<-seen, <-seen}, []string{"mqtt://127.0.0.1:0 true true 4", "ws://127.0.0.1:0 false true 5"})
}

func TestHooksLogInTheClientsOfARealm(t *testing.T) {
	t.Parallel()
	o := testOptions(t)
	o.Auth, o.Listeners[0].Realm = &vtmq.Auth{PasswordFile: passwordFile(t, "ann"), Operators: []string{"ann"}}, "devices"
	o.Realms = map[string]vtmq.Auth{"devices": {HookLogins: true, ACLFile: aclFile(t, "user ann\ntopic own\n")}}
	s := serve(t, o, ledger())
	st.Equal(t, "a wrong password", dial(t, s).Connect(h.Login{User: "ann"}).Code, badLogin)
	ann := connect(t, s, as("ann", "")).Subscribe(1, "own")
	st.Equal(t, "another topic", ann.Publish(h.Message{Topic: "other", QoS: 1}).Code, notAuthorized)
	st.Equal(t, "a command", ann.Control("status", "{}").Ack.Code, notAuthorized)
	st.Must(t, s.Reload(o))
	publish(t, s, "own", "1")
	st.Equal(t, "after a reload", ann.Receive().Line(), "own 1")
}
