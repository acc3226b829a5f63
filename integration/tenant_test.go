package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
)

// tenantOptions has no ACL file, so that only the tenants keep clients apart.
func tenantOptions() h.Options {
	return h.Options{Config: "auth:\n  password_file: passwd\n  operators: [admin]\n", Files: map[string]string{"passwd": passwordFile("admin", "alice")}}
}

// addTenants gives each a user of its own name, and returns the operator.
func addTenants(b *h.Broker, tenants ...string) *h.Client {
	admin := b.Connect(asUser("admin", "boss"))
	for _, name := range tenants {
		_, hash, _ := strings.Cut(strings.TrimSpace(passwordLine(name, passwordOf(name))), ":")
		admin.MustControl("user", fmt.Sprintf(`{"user":%q,"hash":%q,"tenant":%[1]q}`, name, hash))
	}
	return admin
}

func operatorSite(t *testing.T, b *h.Broker) mapSite {
	return mapSite{Broker: b, t: t, env: []string{"VTMQ_USERNAME=admin", "VTMQ_PASSWORD=" + passwordOf("admin")}}
}

// testTenantsNeverMeet connects the clients of each tenant to both brokers, which may be nodes of one cluster.
func testTenantsNeverMeet(t *testing.T, one, other *h.Broker) {
	admin := addTenants(one, "acme", "globex")
	watcher, alice := other.Connect(asUser("admin", "watcher")).Subscribe(1, "$tenant/+/temp", "#"), other.Connect(asUser("alice", "sensor-1")).Subscribe(1, "#")
	wantSuback(t, alice, "$tenant/#", rcNotAuthorized)
	wantSuback(t, alice, "$SYS/events/#", rcNotAuthorized)
	alice.Subscribe(1, "$SYS/+/connected/+")
	wantPuback(t, alice, "$tenant/acme/temp", rcNotAuthorized)
	wantConnack(t, one, asUser("alice", "$tenant/acme/sensor-1"), 0x85)

	boards, sensors := map[string]*h.Client{}, map[string]*h.Client{}
	for _, name := range []string{"acme", "globex"} {
		boards[name] = other.Connect(resumeAsUser(name, "board")).Subscribe(1, "#", "$SYS/#", "$tenant/#", "$share/g/jobs")
		login := asUser(name, "sensor-1")
		login.Will = &h.Message{Topic: "gone", Payload: name, QoS: 1}
		sensors[name] = one.Connect(login)
		sensors[name].Retain("temp", name)
	}
	admin.Pub("$tenant/acme/set", "1")
	boards["acme"].Want("temp acme", "set 1")
	boards["globex"].Want("temp globex")
	watcher.Want("$tenant/acme/temp acme", "$tenant/globex/temp globex")
	one.Connect(asUser("globex", "")).Subscribe(1, "+").Want("temp globex")

	admin.MustControl("kick", `{"tenant":"acme","client":"sensor-1"}`)
	sensors["acme"].WaitClosed()
	sensors["globex"].Pub("jobs", "j")
	boards["acme"].Want("gone acme")
	wantNext(t, boards["globex"], "jobs j", "jobs j")
	alice.Want()

	// A responder outside answers into the tenant that asked.
	responder := one.Connect(asUser("admin", "responder")).Subscribe(1, "$tenant/+/ask")
	for _, name := range []string{"answer", "$auto", "$ctrl/undo"} {
		sensors["globex"].MustPublish(h.Message{Topic: "ask", QoS: 1, Props: h.Props{h.ResponseTopic.Str(name)}})
		h.Equal(t, "the Response Topic outside", responder.Receive().Props.Text(h.ResponseTopic), "$tenant/globex/"+name)
		h.Equal(t, "the Response Topic inside", boards["globex"].Receive().Props.Text(h.ResponseTopic), name)
	}
}

func TestTenantsNeverMeet(t *testing.T) {
	t.Parallel()
	b := h.Start(t, tenantOptions())
	testTenantsNeverMeet(t, b, b)
	b.Crash()
	b.Connect(asUser("acme", "sensor-1")).Pub("while", "away")
	h.Contains(t, "acme's queue", fmt.Sprint(h.Lines(b.Connect(resumeAsUser("acme", "board")).Drain())), "while away")
	if got := fmt.Sprint(h.Lines(b.Connect(resumeAsUser("globex", "board")).Drain())); strings.Contains(got, "away") {
		t.Errorf("globex got %s", got)
	}
}

func TestClusterKeepsTenantsAndQuotas(t *testing.T) {
	t.Parallel()
	c := prepareTestCluster(t, tenantOptions())
	c.operator = "admin"
	_, follower, other := c.startAll().roles()
	testTenantsNeverMeet(t, follower, other)
	testRateQuota(t, follower, other)
}

func TestOperatorsRulesServeOneTenantOrAll(t *testing.T) {
	t.Parallel()
	options := tenantOptions()
	options.HTTP = true
	hook, s := egresstest.NewWebhook(t, egresstest.Status(http.StatusOK)), operatorSite(t, h.Start(t, options))
	addTenants(s.Broker, "acme", "globex")
	s.rule("push", "$tenant/+/alarms/#", hook.URL, "--name", "alarms", "--map", `$topic + " " + $client`)
	s.rule("forward", "$tenant/{t}/old/#", "$tenant/{t}/new/#")
	s.rule("bind", "--tenant", "acme", "--client", "sensor-*", "temp", "rooms/{client}")
	s.rule("bind", "--client", "*", "temp", "nobodys/{client}")
	s.print("describe", "--tenant", "acme", "doors/garage", "the garage door", "--open")

	for name, want := range map[string][]string{
		"acme":   {"new/x 1", "rooms/sensor-1 2", "doors/garage garage door"},
		"globex": {"new/x 1", "temp 2", "auto/garage-door garage door"},
	} {
		c := s.Connect(asUser(name, "sensor-1")).Subscribe(1, "new/#", "rooms/#", "temp", "doors/#", "auto/#")
		c.Pub("old/x", "1")
		c.Pub("temp", "2")
		c.Pub("$auto", "garage door")
		c.Want(want...)
		c.Pub("alarms/fire", "3")
	}
	h.Contains(t, "the requests", fmt.Sprint(hook.Bodies(2)), "$tenant/acme/alarms/fire sensor-1", "$tenant/globex/alarms/fire sensor-1")
	h.Contains(t, "the clients", s.print("clients", "--tenant", "acme", "--json"), `"client":"sensor-1"`, `"tenant":"acme"`, `"total":1`)
	h.Contains(t, "the unrouted", s.print("unrouted", "--tenant", "globex"), "$tenant/globex/auto/garage-door")
	h.Contains(t, "the explanation", s.print("explain", "--tenant", "acme", "--client", "sensor-2", "temp"), "$tenant/acme/rooms/sensor-2")
	waitMetric(t, s.Broker, `vtmq_tenant_clients_connected{tenant="acme"}`, 1)
	waitMetric(t, s.Broker, `vtmq_tenant_messages_received_total{tenant="globex"}`, 5)
	waitMetric(t, s.Broker, `vtmq_rule_messages_total{kind="push",name="alarms"}`, 2)

	s.WriteFile("rules.yaml", s.print("rules", "--yaml"))
	h.Contains(t, "applying the rules again", s.print("apply", "rules.yaml"), "already in force")
}
