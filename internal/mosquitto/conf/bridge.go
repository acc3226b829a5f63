package conf

import (
	"net"
	"slices"
	"strconv"
	"strings"
)

// A Bridge is a connection to another broker.
type Bridge struct {
	Name string
	Line *Directive
	Section
	// Addresses are each a host:port.
	Addresses []string
	Topics    []Topic
}

// A Topic is one topic line of a connection.
type Topic struct {
	Line *Directive
	// Local and Remote are the filter with the prefix of each side.
	Local, Remote string
	// Direction is out, in or both.
	Direction string
	QoS       int
}

func (b *Bridge) finish(v Version) error {
	for _, d := range b.Section["address"] {
		for _, address := range beforeComment(d.Words()) {
			// The last colon begins the port, also in an IPv6 address, which has no brackets.
			host, port := address, defaultPort
			if colon := strings.LastIndexByte(address, ':'); colon >= 0 {
				host = address[:colon]
				port, _ = leadingInt(address[colon+1:])
			}
			if !isPort(port) || host == "" || strings.ContainsAny(host, "/@?") {
				return d.Errorf("an address must be HOST or HOST:PORT, with a port from 1 to 65535")
			}
			b.Addresses = append(b.Addresses, net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(port)))
		}
	}
	for _, d := range b.Section["topic"] {
		t, err := parseTopic(d, v)
		if err != nil {
			return err
		}
		b.Topics = append(b.Topics, t)
	}
	if len(b.Addresses) == 0 || len(b.Topics) == 0 {
		return b.Line.Errorf("it needs an address and a topic")
	}
	return nil
}

func beforeComment(words []string) []string {
	if start := slices.IndexFunc(words, func(word string) bool { return word[0] == '#' }); start >= 0 {
		return words[:start]
	}
	return words
}

// parseTopic reads FILTER [DIRECTION [QOS [LOCAL-PREFIX [REMOTE-PREFIX]]]], in which "" stands for nothing.
func parseTopic(d *Directive, v Version) (Topic, error) {
	const nothing = `""`
	filter, rest := cutWord(d.Value)
	if v == V21 && filter[0] == '"' && filter != nothing { // Quotes let it have spaces.
		var closed bool
		if filter, rest, closed = strings.Cut(d.Value[1:], `"`); !closed {
			return Topic{}, d.Errorf("its quotes are not closed")
		}
	}
	fields := []string{filter, "out", "0", "", ""}
	copy(fields[1:], beforeComment((&Directive{Value: rest}).Words()))
	for i := range fields {
		if fields[i] == nothing {
			fields[i] = ""
		}
	}
	t := Topic{Line: d, Local: fields[3] + fields[0], Remote: fields[4] + fields[0], Direction: strings.ToLower(fields[1])}
	// Mosquitto takes any word with no digits for QoS 0.
	t.QoS, _ = leadingInt(fields[2])
	switch {
	case !slices.Contains([]string{"out", "in", "both"}, t.Direction):
		return t, d.Errorf("its direction must be out, in or both")
	case t.QoS < 0 || t.QoS > 2:
		return t, d.Errorf("its QoS must be 0, 1 or 2")
	case t.Local == "" || t.Remote == "":
		return t, d.Errorf("with no filter, it needs both prefixes")
	}
	return t, nil
}
