package conf

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strings"
)

const (
	defaultPort = 1883
	// Localhost is the Host of a listener on the loopback addresses of both IPv4 and IPv6.
	Localhost = "localhost"
)

// A Listener is an address that Mosquitto opens, with the logins that hold there.
type Listener struct {
	// Line is the directive that brings it about, or nil if the config has no listener.
	Line *Directive
	// Port is 0 for a Unix socket, whose path is Host.
	Port int
	// Host is empty for every address.
	Host string
	Section

	Anonymous bool
	// PasswordFile and ACLFile are the lines that name those files, which may be the options of a plugin.
	PasswordFile, ACLFile *Directive
	// Plugins has the lines that load the other plugins which see its clients.
	Plugins []*Directive
	// Logins has the directives from which Anonymous and the two files come.
	Logins []*Directive
}

// WebSocket reports whether its protocol is websockets.
func (l *Listener) WebSocket() bool { return l.Last("protocol").Word() == "websockets" }

// TLS reports whether it has a certificate.
func (l *Listener) TLS() bool { return l.Last("certfile") != nil }

// AdmitsAnyone reports whether there is a way to log in.
func (l *Listener) AdmitsAnyone() bool {
	named := l.Last("use_identity_as_username").True() || l.Last("use_subject_as_username").True()
	return l.Anonymous || l.PasswordFile != nil || len(l.Plugins) > 0 || named && (l.TLS() || l.Last("psk_hint") != nil)
}

func newListener(d *Directive) (*Listener, error) {
	l := &Listener{Line: d, Section: Section{}}
	if words := d.Words(); len(words) > 1 && words[1][0] != '#' {
		l.Host = words[1]
	}
	var ok bool
	if l.Port, ok = leadingInt(d.Word()); !ok || !isPort(l.Port) && (l.Port != 0 || l.Host == "") {
		return nil, d.Errorf("it needs a port from 1 to 65535, or 0 and the path of a socket")
	}
	return l, nil
}

func isPort(n int) bool { return n > 0 && n <= math.MaxUint16 }

// A Plugin is a library that Mosquitto loads. Its Section has its options.
type Plugin struct {
	Line *Directive
	// Name is that of its file, with no folder or extension.
	Name string
	Section
}

// These plugins of Mosquitto 2.1 do what password_file and acl_file do.
const (
	passwordPlugin = "mosquitto_password_file"
	aclPlugin      = "mosquitto_acl_file"
)

func newPlugin(d *Directive) *Plugin {
	file := d.Value
	if d.Key == "plugin_load" {
		_, file = cutWord(file)
	}
	file = path.Base(strings.ReplaceAll(file, `\`, "/"))
	return &Plugin{Line: d, Name: strings.TrimSuffix(file, path.Ext(file)), Section: Section{}}
}

// opensDefaultListener reports whether this directive, with no listener line before it in its file, makes Mosquitto open the default listener.
func (d *Directive) opensDefaultListener(v Version) bool {
	switch d.Key {
	case "port", "bind_address", "bind_interface", "cafile", "capath", "certfile", "keyfile", "ciphers", "ciphers_tls1.3", "crlfile", "dhparamfile",
		"psk_hint", "socket_domain", "tls_engine", "tls_engine_kpass_sha1", "password_file", "psk_file", "plugin":
		return true
	case "require_certificate", "use_identity_as_username", "use_subject_as_username", "use_username_as_clientid":
		return v == V21 || d.True()
	case "max_connections":
		return v == V21 || d.Int() >= 0
	case "max_qos":
		return v == V21 || d.Int() != 2
	case "protocol":
		return v == V21 || d.Word() != "mqtt"
	case "allow_zero_length_clientid":
		return d.False()
	}
	return d.Key == "allow_anonymous" && v == V16
}

// finishListeners adds the listener that has no line of its own, and works out the logins of each.
func (in *interpreter) finishListeners() error {
	l := in.unnamed
	for _, lines := range l.Section {
		for _, d := range lines {
			if d.opensDefaultListener(in.Version) && (l.Line == nil || cmp.Or(d.source-l.Line.source, d.Line-l.Line.Line) < 0) {
				l.Line = d
			}
		}
	}
	port, host := l.Last("port"), l.Last("bind_address")
	if l.Host = host.Text(); port != nil {
		if l.Port = port.Int(); !isPort(l.Port) {
			return port.Errorf("it must be from 1 to 65535")
		}
	}
	localOnly := in.Version != V16 && len(in.Listeners) == 0 && port == nil && host == nil
	if localOnly {
		// Early releases of 2.0 apply the default listener's settings on every address, and later ones drop them
		// and listen on loopback. Applying them on loopback is no more open than either.
		l.Host = Localhost
	}
	if l.Line != nil || len(in.Listeners) == 0 {
		in.Listeners = slices.Insert(in.Listeners, 0, l)
	}
	for i, l := range in.Listeners {
		if slices.ContainsFunc(in.Listeners[:i], l.collidesWith) {
			return l.Line.Errorf("another listener has the same port and address")
		}
		if err := in.findLogins(l, localOnly); err != nil {
			return err
		}
	}
	return nil
}

func (l *Listener) collidesWith(other *Listener) bool {
	return l.Port == other.Port && l.Host == other.Host && l.Last("socket_domain").Word() == other.Last("socket_domain").Word() &&
		l.Last("bind_interface").Text() == other.Last("bind_interface").Text()
}

func (in *interpreter) findLogins(l *Listener, localOnly bool) error {
	from := in.Section
	if in.perListener {
		from = l.Section
	}
	l.PasswordFile, l.ACLFile = from.Last("password_file"), from.Last("acl_file")
	l.Logins = slices.Concat(from["password_file"], from["acl_file"], from["allow_anonymous"], l.Section["listener_allow_anonymous"])
	for _, d := range slices.Concat(in.Section["global_plugin"], from["plugin"], l.Section["plugin_use"]) {
		if err := l.use(in.pluginOf[d]); err != nil {
			return err
		}
	}
	if said := cmp.Or(l.Last("listener_allow_anonymous"), from.Last("allow_anonymous")); said != nil {
		l.Anonymous = said.True()
	} else {
		l.Anonymous = localOnly || in.Version == V16 && l.PasswordFile == nil && from.Last("psk_file") == nil && len(l.Plugins) == 0
	}
	return nil
}

func (l *Listener) use(p *Plugin) error {
	var file **Directive
	var option string
	switch p.Name {
	case passwordPlugin:
		file, option = &l.PasswordFile, PluginOption+"password_file"
	case aclPlugin:
		file, option = &l.ACLFile, PluginOption+"acl_file"
	default:
		l.Plugins = append(l.Plugins, p.Line)
		return nil
	}
	switch named := p.Last(option); {
	case named == nil:
		return p.Line.Errorf("this plugin needs %s", option)
	case *file != nil && (*file).Value != named.Value:
		return named.Errorf("a listener that uses this file also uses that of %s, and vtmq takes one; merge them", *file)
	default:
		*file, l.Logins = named, append(l.Logins, p.Line, named)
		return nil
	}
}
