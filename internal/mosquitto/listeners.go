package mosquitto

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vtmq/vtmq/internal/mosquitto/conf"
)

// A listener is one item of listeners in config.yaml. One of Mosquitto's can become two.
type listener struct {
	from        *conf.Listener
	url         string
	realm       *realm
	commonNames bool
	fields      mapping // besides url and realm
}

func (t *translation) addListeners() {
	var leftOut []error
	var logins []*conf.Directive // of the listeners that are left out
	for _, l := range t.from.Listeners {
		d, why := obstacle(l)
		if why == "" {
			t.addListener(l)
			continue
		}
		name := fmt.Sprintf("listener on port %d", l.Port)
		if l.Port == 0 {
			name = "listener on a Unix socket"
		}
		if d == nil {
			leftOut = append(leftOut, fmt.Errorf("the %s: %s", name, why))
			continue
		}
		leftOut, logins = append(leftOut, d.Errorf("%s", why)), append(logins, l.Logins...)
		if t.leaveSection(l.Section, "listener"); l.Line != nil {
			t.leave(l.Line, "It is left out because of line %d.", d.Line)
		}
		t.leave(d, "The %s is left out. %s", name, why)
	}
	for _, d := range logins {
		if !t.settled[d] {
			t.leave(d, "It is left out with its listener.")
		}
	}
	if len(t.listeners) == 0 && len(t.problems) == 0 {
		t.stop(fmt.Errorf("no listener can be carried over:\n%w", errors.Join(leftOut...)))
	}
	t.nameRealms()
}

// obstacle says why a listener cannot be carried over, with the line that is the cause. Mostly, vtmq would be more open there.
func obstacle(l *conf.Listener) (cause *conf.Directive, why string) {
	certified := l.TLS() && l.Last("require_certificate").True()
	byName, bySubject := l.Last("use_identity_as_username"), l.Last("use_subject_as_username")
	switch {
	case l.Port == 0:
		return l.Line, "vtmq has no Unix sockets. Add a listener on 127.0.0.1, and point its clients there."
	case l.Last("protocol").Word() == "http_api":
		return l.Last("protocol"), "vtmq has an HTTP API of its own. Give http an address in config.yaml."
	case l.Last("psk_hint") != nil:
		return l.Last("psk_hint"), "vtmq has no pre-shared keys. Add a listener with a certificate, and give its clients passwords."
	case l.Last("mount_point") != nil:
		return l.Last("mount_point"), "Its clients would reach the topics outside the prefix. Give them a login, an ACL, and bind and subscribe rules that add it."
	case l.Last("enable_proxy_protocol") != nil:
		return l.Last("enable_proxy_protocol"), "vtmq takes the PROXY protocol only from addresses that it is given. Add a listener whose proxy_protocol has those of the proxy."
	case l.Last("bind_interface") != nil && !isLoopbackName(l.Last("bind_interface").Value):
		return l.Last("bind_interface"), "vtmq listens on addresses, and not on interfaces. Add a listener on the address of this one."
	case certified && l.Last("cafile") == nil && l.Last("capath") == nil:
		return l.Last("require_certificate"), "With no cafile or capath, no certificate is trusted. Add a listener with a client_ca."
	case l.TLS() && bySubject.True() && !byName.True():
		return bySubject, "vtmq takes only the common name for the user name. Add a listener with use_common_name, and put those names in the ACL."
	case l.TLS() && byName.True() && !certified:
		return byName, "With no require_certificate, Mosquitto lets nobody in there. Add a listener with client_ca and use_common_name."
	case !l.AdmitsAnyone():
		return l.Line, "It has no password_file and allows no anonymous clients, so no login could be verified. Give it one or the other."
	}
	return nil, ""
}

func (t *translation) addListener(l *conf.Listener) {
	if l.Line != nil && l.Line.Key == "listener" {
		t.carry(l.Line)
	}
	for _, key := range []string{"port", "bind_address", "bind_interface", "protocol"} {
		t.take(l.Section, key)
	}
	made := listener{from: l}
	scheme := "mqtt"
	if l.WebSocket() {
		scheme = "ws"
		t.addOrigins(&made.fields, l)
	}
	if l.TLS() {
		scheme += "s"
		t.addListenerTLS(&made)
	}
	if n := t.take(l.Section, "max_connections").Int(); n > 0 {
		made.fields.add("max_connections", strconv.Itoa(n), "")
	}
	if t.take(l.Section, "use_username_as_clientid").True() {
		made.fields.add("use_username_as_client_id", "true", "")
	}
	made.realm = t.realmOf(l, made.commonNames)
	hosts, ipVersion := hostsOf(l, strings.TrimPrefix(t.take(l.Section, "socket_domain").Word(), "ipv"))
	if ipVersion != "" {
		made.fields.add("ip_version", ipVersion, "")
	}
	for _, host := range hosts {
		made.url = scheme + "://" + net.JoinHostPort(strings.Replace(host, "%", "%25", 1), strconv.Itoa(l.Port))
		t.listeners = append(t.listeners, made)
	}
}

func (t *translation) addOrigins(fields *mapping, l *conf.Listener) {
	var origins []string
	for _, d := range l.Section["websockets_origin"] {
		t.carry(d)
		origins = append(origins, d.Value)
	}
	if origins == nil {
		fields.add("origins", list("*"), "any web page may connect, as with Mosquitto; better, list yours")
	} else {
		fields.add("origins", list(origins...), "")
	}
}

// hostsOf returns the addresses to listen on. Where Mosquitto is given 0.0.0.0 or ::, it listens on that version of IP alone.
func hostsOf(l *conf.Listener, ipVersion string) (hosts []string, onlyVersion string) {
	host := l.Host
	address, err := netip.ParseAddr(host)
	if err == nil && address.IsUnspecified() {
		if host, ipVersion = "", "6"; address.Is4() {
			ipVersion = "4"
		}
	}
	switch {
	case isLoopbackName(host) || l.Last("bind_interface") != nil && !address.IsLoopback():
		if ipVersion != "6" {
			hosts = append(hosts, "127.0.0.1")
		}
		if ipVersion == "6" || ipVersion == "" && hasIPv6Loopback() {
			hosts = append(hosts, "::1")
		}
		return hosts, ""
	case host == "" && ipVersion == "6":
		host = "::"
	}
	return []string{cmp.Or(host, "0.0.0.0")}, ipVersion
}

// isLoopbackName includes the interface, which Mosquitto takes in place of the address of a WebSocket listener.
func isLoopbackName(name string) bool { return name == conf.Localhost || name == "lo" || name == "lo0" }

// hasIPv6Loopback is false in many containers. Mosquitto goes on without ::1 there, whereas vtmq opens every listener or none.
func hasIPv6Loopback() bool {
	addresses, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(addresses, func(a net.Addr) bool { return a.String() == "::1/128" })
}
