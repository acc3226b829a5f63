package message

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

const sharePrefix = "$share/"

// RetainHandling says when a subscription is sent the retained values.
type RetainHandling uint8

// The values of MQTT 5's Retain Handling option.
const (
	RetainedAlways RetainHandling = iota
	RetainedIfNew
	RetainedNever
)

// A Subscription is one MQTT filter that a client holds, with its options.
type Subscription struct {
	Filter string `json:"filter"`
	// Group is the share name of a $share subscription.
	Group             string         `json:"group,omitempty"`
	ID                uint32         `json:"id,omitempty"`
	QoS               QoS            `json:"qos,omitempty"`
	NoLocal           bool           `json:"no_local,omitempty"`
	RetainAsPublished bool           `json:"retain_as_published,omitempty"`
	RetainHandling    RetainHandling `json:"retain_handling,omitempty"`
	Settings
	// LeftSplits has the splits that the client was removed from while it held this subscription. A new
	// SUBSCRIBE clears it.
	LeftSplits LineageSet `json:"left_splits,omitempty"`
}

// A LineageSet is a set of lineages of rules: see virtualtopic.Spec. It holds their numbers as text, so that a
// Subscription can be compared with ==.
type LineageSet string

func lineText(line uint64) string { return "r" + strconv.FormatUint(line, 10) + " " }

// Has reports whether a lineage is in the set.
func (s LineageSet) Has(line uint64) bool {
	return s != "" && strings.Contains(string(s), lineText(line))
}

// With returns the set with a lineage in it.
func (s LineageSet) With(line uint64) LineageSet {
	if s.Has(line) {
		return s
	}
	return s + LineageSet(lineText(line))
}

// Parse checks a subscription whose Filter is as the client wrote it, and splits off its $share group.
func (s Subscription) Parse() (Subscription, error) {
	sub := s
	if rest, shared := strings.CutPrefix(s.Filter, sharePrefix); shared {
		sub.Group, sub.Filter, _ = strings.Cut(rest, "/")
		if sub.Group == "" || sub.Filter == "" || topic.HasWildcard(sub.Group) {
			return sub, errors.New("a shared subscription is written $share/<group>/<filter>")
		}
		if err := topic.CheckText(sub.Group); err != nil {
			return sub, fmt.Errorf("the share name %w", err)
		}
	}
	return sub, topic.CheckFilter(sub.Filter)
}

// groupMark begins the name of a tenant's $share group whose filter has no prefix. A name cannot hold a slash.
const groupMark = topic.Tenants + " "

// TenantGroup is the broker's name for such a group.
func TenantGroup(tenant, group string) string { return groupMark + tenant + " " + group }

// TenantOfGroup undoes TenantGroup. It is empty for any other group.
func TenantOfGroup(group string) (tenant string) {
	if rest, ok := strings.CutPrefix(group, groupMark); ok {
		tenant, _, _ = strings.Cut(rest, " ")
	}
	return tenant
}

// String is the filter as the client wrote it. A client holds one subscription for each.
func (s Subscription) String() string {
	if s.Group == "" {
		return s.Filter
	}
	return sharePrefix + s.Group + "/" + s.Filter
}
