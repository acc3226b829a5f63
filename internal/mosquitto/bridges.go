package mosquitto

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/vtmq/vtmq/internal/mosquitto/conf"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A remote is what a connection becomes.
type remote struct {
	from   *conf.Bridge
	name   string
	fields mapping
	rules  []bridgeRule
	// stateCopy is a further topic for the state of the link, or empty.
	stateCopy string
}

type bridgeRule struct{ from, to, direction string }

// systemAuthorities are the places in which systems keep the authorities that they trust.
var systemAuthorities = []string{"/etc/ssl/certs", "/etc/pki/tls/certs"}

// remoteClientID is the ID under which the remote has the connection's session.
func remoteClientID(b *conf.Bridge) string {
	host, _ := os.Hostname() // Without one, the ID is still good for a new session.
	return cmp.Or(b.Last("remote_clientid").Text(), host+"."+b.Name)
}

func (t *translation) addRemote(b *conf.Bridge) {
	var cause *conf.Directive
	if cause = b.Last("bridge_psk"); cause != nil {
		t.leave(cause, "The connection is left out, since vtmq has no pre-shared keys. Add a remote that uses a certificate or a password.")
	} else if b.Last("bridge_require_ocsp").True() {
		cause = b.Last("bridge_require_ocsp")
		t.leave(cause, "The connection is left out, since vtmq does not ask whether a certificate is revoked. Import it without this line if that will do.")
	}
	if cause != nil {
		t.leave(b.Line, "It is left out because of line %d.", cause.Line)
		t.leaveSection(b.Section, "connection")
		return
	}
	t.carry(b.Line)
	r := &remote{from: b, name: t.remoteName(b.Name)}
	t.addAddresses(r)
	t.addSession(r)
	t.addBridgeRules(r)
	t.addNotifications(r)
	t.remotes = append(t.remotes, r)
}

// remoteName makes a name that is one level of a topic, and that no other remote has.
func (t *translation) remoteName(connection string) string {
	base := strings.Map(func(r rune) rune {
		if strings.ContainsRune("/+#{}$", r) || topic.IsForbidden(r) {
			return '-'
		}
		return r
	}, connection)
	return unusedName(base, func(name string) bool {
		return slices.ContainsFunc(t.remotes, func(r *remote) bool { return r.name == name })
	})
}

func (t *translation) addAddresses(r *remote) {
	b := r.from.Section
	caFile, caPath, system := t.take(b, "bridge_cafile"), t.take(b, "bridge_capath"), t.take(b, "bridge_tls_use_os_certs").True()
	secure, scheme := caFile != nil || caPath != nil || system, "mqtt://"
	if secure {
		scheme = "mqtts://"
	}
	var urls []string
	for _, address := range r.from.Addresses {
		urls = append(urls, scheme+strings.Replace(address, "%", "%25", 1))
	}
	if t.take(b, "address"); len(urls) == 1 {
		r.fields.add("url", quote(urls[0]), "")
	} else {
		r.fields.add("url", list(urls...), "tried in turn")
	}
	if !secure {
		return
	}
	if caFile != nil || caPath != nil && !slices.Contains(systemAuthorities, path.Clean(caPath.Value)) {
		if r.fields.add("ca", quote(t.authorities(caFile, caPath)), ""); system {
			t.leave(b.Last("bridge_tls_use_os_certs"), "vtmq trusts either a remote's ca or the system's authorities. Remove its ca if it needs the system's.")
		}
	}
	if cert := t.take(b, "bridge_certfile"); cert != nil {
		t.addCertificate(&r.fields, cert, t.take(b, "bridge_keyfile"), caFile)
	}
	if alpn := t.take(b, "bridge_alpn"); alpn != nil {
		r.fields.add("alpn", quote(alpn.Value), "")
	}
	if t.take(b, "bridge_insecure").True() {
		r.fields.add("verify_hostname", "false", "")
	}
}

func (t *translation) addSession(r *remote) {
	const minKeepalive, maxKeepalive = 5, 18 * 60 * 60
	b := r.from.Section
	switch d := t.take(b, "bridge_protocol_version"); d.Word() {
	case "mqttv50":
		r.fields.add("protocol", "5", "")
	case "mqttv31":
		t.leave(d, "vtmq speaks MQTT 3.1.1 to this remote. Check that the remote has it.")
		fallthrough
	default:
		r.fields.add("protocol", "3.1.1", "")
	}
	if t.take(b, "remote_clientid") != nil {
		r.fields.add("client_id", quote(remoteClientID(r.from)), "")
	} else {
		r.fields.add("client_id", quote(remoteClientID(r.from)), "the host's name and the connection's, as Mosquitto makes it")
	}
	if user := t.take(b, "remote_username"); user != nil {
		r.fields.add("username", quote(user.Value), "")
		if password := t.take(b, "remote_password"); password != nil {
			r.fields.add("password", quote(password.Value), "")
		}
	}
	if d := t.take(b, "keepalive_interval"); d != nil {
		r.fields.add("keepalive", fmt.Sprint(min(max(d.Int(), minKeepalive), maxKeepalive), "s"), "")
	}
	if t.take(b, "cleansession").True() {
		r.fields.add("clean_session", "true", "")
	}
	if t.take(b, "bridge_outgoing_retain").False() {
		r.fields.add("retain", "false", "")
	}
	// Some remotes hang up on a QoS that they lack, and in MQTT 3.1.1 they cannot say so beforehand.
	if qos := slices.MaxFunc(r.from.Topics, func(a, b conf.Topic) int { return a.QoS - b.QoS }).QoS; qos < 2 {
		r.fields.add("max_qos", strconv.Itoa(qos), "the highest of its topic lines")
	}
}

// addBridgeRules makes one rule of the lines that differ only in their direction.
func (t *translation) addBridgeRules(r *remote) {
	made := map[[2]string]int{}
	for _, line := range r.from.Topics {
		rule := bridgeRule{virtualtopic.PatternFor(line.Local), virtualtopic.PatternFor(line.Remote), line.Direction}
		i, repeated := made[[2]string{rule.from, rule.to}]
		if repeated && r.rules[i].direction != rule.direction {
			rule.direction = "both"
		}
		if err := checkRule(rule.spec(r.name)); err != nil {
			t.leave(line.Line, "No bridge rule can do this: %v. Write one for other topics, or do without.", err)
			continue
		}
		if t.carry(line.Line); repeated {
			r.rules[i] = rule
		} else {
			made[[2]string{rule.from, rule.to}], r.rules = len(r.rules), append(r.rules, rule)
		}
	}
}

func (rule bridgeRule) spec(remote string) virtualtopic.Spec {
	return virtualtopic.Spec{Kind: virtualtopic.Bridge, From: rule.from, To: []string{rule.to}, Remote: remote, Direction: virtualtopic.Direction(rule.direction)}
}

func checkRule(spec virtualtopic.Spec) error {
	spec.Owner = virtualtopic.ByConfig
	_, err := virtualtopic.NewTable(nil, 0).Prepare(virtualtopic.Edit{Make: []virtualtopic.Spec{spec}})
	return err
}

func (r *remote) stateTopic() string { return "$SYS/broker/connection/" + r.name + "/state" }

func (t *translation) addNotifications(r *remote) {
	b := r.from.Section
	if t.take(b, "notifications").False() {
		return
	}
	if d := t.take(b, "notification_topic"); d != nil {
		r.stateCopy = virtualtopic.PatternFor(d.Value)
		if checkRule(virtualtopic.Spec{Kind: virtualtopic.Copy, From: r.stateTopic(), To: []string{r.stateCopy}}) != nil {
			r.stateCopy = ""
			t.leave(d, "No rule can copy the state to this topic. Watch %s instead.", r.stateTopic())
		}
	} else if remoteClientID(r.from) != r.name {
		t.note("%s: Its state is on %s, where Mosquitto has the client ID in place of %s.", r.from.Line, r.stateTopic(), r.name)
	}
	if !t.take(b, "notifications_local_only").True() {
		t.note("%s: vtmq publishes the state of the link only on this broker, and not on the remote.", r.from.Line)
	}
}
