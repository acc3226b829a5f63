package conf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Version is a series of Mosquitto's releases. The zero value means that it is not known.
type Version string

const (
	V16 Version = "1.6"
	V20 Version = "2.0"
	V21 Version = "2.1"
)

// versions is in the order of preference among those that read a config alike.
var versions = []Version{V20, V21, V16}

// ParseVersion takes a series such as 2.0, or a release such as 2.0.11.
func ParseVersion(text string) (Version, error) {
	for _, v := range versions {
		if strings.HasPrefix(text+".", string(v)+".") {
			return v, nil
		}
	}
	return "", fmt.Errorf("%q is not 1.6, 2.0 or 2.1", text)
}

// Read reads the main config file and those that it includes.
//
// With no version, it reads them as each version would that has all their directives, and returns the reading which lets
// in no client that another keeps out. If there is no such reading, or it lets in nobody, the error asks for the version.
func Read(paths Paths, version Version) (*Config, error) {
	r := reader{paths: paths}
	if err := r.readFile(paths.Config); err != nil {
		return nil, err
	}
	oldest := V16
	for _, d := range r.directives {
		if oldest = max(oldest, d.since); version != "" && version < d.since {
			return nil, d.Errorf("Mosquitto %s cannot read this line, which needs %s", version, d.since)
		}
	}
	var readings []*Config
	var firstErr error
	for _, v := range versions {
		if v < oldest || version != "" && v != version {
			continue
		}
		c, err := interpret(r.directives, v)
		if firstErr = cmp.Or(firstErr, err); err == nil {
			c.Files, readings = r.files, append(readings, c)
		}
	}
	if len(readings) == 0 {
		return nil, firstErr
	}
	return strictest(readings)
}

func strictest(readings []*Config) (*Config, error) {
	for _, c := range readings {
		if slices.ContainsFunc(readings, func(other *Config) bool { return !c.within(other) }) {
			continue
		}
		for _, other := range readings {
			if c.Possible = append(c.Possible, other.Version); !other.within(c) {
				c.MoreOpen = append(c.MoreOpen, other)
			}
		}
		if len(c.MoreOpen) == 0 || slices.ContainsFunc(c.Listeners, (*Listener).AdmitsAnyone) {
			return c, nil
		}
	}
	var each strings.Builder
	for _, c := range readings {
		fmt.Fprintf(&each, "\n  %s listens on %s", c.Version, c.DescribeListeners())
	}
	return nil, fmt.Errorf("who may connect depends on Mosquitto's version, so say which you run with --mosquitto-version ('mosquitto -h' prints it):%s", each.String())
}

// within reports whether other lets in every client that c does, with the same rights.
func (c *Config) within(other *Config) bool {
	return !slices.ContainsFunc(c.Listeners, func(l *Listener) bool { return !slices.ContainsFunc(other.Listeners, l.within) })
}

// guards are the directives of a listener that bear on who can use it.
var guards = []string{"bind_interface", "cafile", "capath", "certfile", "crlfile", "mount_point", "psk_hint", "require_certificate",
	"socket_domain", "use_identity_as_username", "use_subject_as_username", "use_username_as_clientid"}

func (l *Listener) within(other *Listener) bool {
	return l.Port == other.Port && (l.Host == other.Host || other.Host == "") && l.WebSocket() == other.WebSocket() &&
		(other.Anonymous || !l.Anonymous) && l.PasswordFile == other.PasswordFile && l.ACLFile == other.ACLFile &&
		slices.Equal(l.Plugins, other.Plugins) &&
		!slices.ContainsFunc(guards, func(key string) bool { return l.Last(key) != other.Last(key) })
}

// DescribeListeners says in a few words where the broker listens, and for whom.
func (c *Config) DescribeListeners() string {
	var each []string
	for _, l := range c.Listeners {
		who := "for nobody"
		if l.Anonymous {
			who = "for anonymous clients"
		} else if l.AdmitsAnyone() {
			who = "for those who log in"
		}
		each = append(each, fmt.Sprintf("port %d of %s, %s", l.Port, cmp.Or(l.Host, "every address"), who))
	}
	return strings.Join(each, "; ")
}
