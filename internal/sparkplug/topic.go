// Package sparkplug reads the payloads of Sparkplug B as JSON values. docs/sparkplug.md has their shape.
//
// The package has no state. A [Birth] is what a node or device has said of its metrics, and [Decode] is given the
// one that holds. Every payload is read within the limits in wire.go, in a time that grows with its size.
package sparkplug

import (
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

const namespace = "spBv1.0/"

// A Topic is a name in Sparkplug's namespace. Device is empty in a message of or to the edge node itself.
// For STATE, which is a host application's, there is only a Type.
type Topic struct {
	Group, Type, Node, Device string
	// Tenant is set for a name of a tenant, whose namespace is its own.
	Tenant string
}

// ParseTopic returns the zero Topic for a name that is not Sparkplug's.
func ParseTopic(name string) Topic {
	tenant, local := topic.SplitTenant(name)
	rest, ok := strings.CutPrefix(local, namespace)
	if !ok {
		return Topic{}
	}
	levels := strings.SplitN(rest, "/", 5)
	switch {
	case slices.Contains(levels, ""):
	case len(levels) == 2 && levels[0] == "STATE":
		return Topic{Type: "STATE"}
	case len(levels) == 3 && slices.Contains([]string{"NBIRTH", "NDATA", "NCMD", "NDEATH"}, levels[1]):
		return Topic{Group: levels[0], Type: levels[1], Node: levels[2], Tenant: tenant}
	case len(levels) == 4 && slices.Contains([]string{"DBIRTH", "DDATA", "DCMD", "DDEATH"}, levels[1]):
		return Topic{Group: levels[0], Type: levels[1], Node: levels[2], Device: levels[3], Tenant: tenant}
	}
	return Topic{}
}

// IsBirth reports whether births are published on a name.
func IsBirth(name string) bool { return ParseTopic(name).IsBirth() }

// IsBirth reports whether the Type is NBIRTH or DBIRTH.
func (t Topic) IsBirth() bool { return strings.HasSuffix(t.Type, "BIRTH") }

// BirthName is the name on which the topic's node or device publishes its birth.
func (t Topic) BirthName() string {
	if t.Device == "" {
		return topic.InTenant(t.Tenant, namespace+t.Group+"/NBIRTH/"+t.Node)
	}
	return topic.InTenant(t.Tenant, namespace+t.Group+"/DBIRTH/"+t.Node+"/"+t.Device)
}
