package access

import (
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An ACL holds the rights of an ACL file. What it does not grant is not allowed.
type ACL struct {
	byUser   map[string][]entry // anonymous clients are under ""
	patterns []pattern          // for every client

	// The ACL of the auth section also answers for the realms. A realm with no file has nil.
	realms    map[string]*ACL
	unlimited bool // the auth section itself has no file

	// These are set in the ACL that a broker uses, by Policy.Rights.
	policy   *Policy
	accounts *Accounts
}

var _ virtualtopic.Access = (*ACL)(nil)

// An entry gives or denies rights to the names that match its filter.
type entry struct {
	filter string
	rights rights
	source string // the line, for explaining
}

type rights uint8

const (
	read rights = 1 << iota
	write
	deny
)

// MayRead reports whether a line lets c read name and none denies it.
func (a *ACL) MayRead(c virtualtopic.Client, name string) bool {
	return a.find(c, name, read|deny) == read
}

// MayWrite reports whether a line lets c write to name and none denies it.
func (a *ACL) MayWrite(c virtualtopic.Client, name string) bool {
	return a.find(c, name, write|deny) == write
}

// Denied reports whether a deny line for c matches name.
func (a *ACL) Denied(c virtualtopic.Client, name string) bool {
	return a.find(c, name, deny) == deny
}

// find returns those of the sought rights that some line gives c on name.
func (a *ACL) find(c virtualtopic.Client, name string, sought rights) rights {
	v := a.viewOf(c, name)
	var found rights
	if v.allowedBy != "" {
		found = sought &^ deny
	}
	for _, e := range v.entries {
		if e.rights&sought&^found != 0 && topic.Overlap(e.filter, v.name) {
			found |= e.rights & sought
		}
	}
	for _, patterns := range v.patterns {
		for i := range patterns {
			p := &patterns[i]
			if p.rights&sought&^found == 0 || !strings.HasPrefix(v.name, p.prefix) {
				continue
			}
			if filter, ok := p.filterFor(v.who); ok && topic.Overlap(filter, v.name) {
				found |= p.rights & sought
			}
		}
	}
	return found
}

// CouldRead reports whether c may read any name that matches filter.
func (a *ACL) CouldRead(c virtualtopic.Client, filter string) bool { return a.could(c, filter, read) }

// CouldWrite reports whether c may write to any name that matches filter.
func (a *ACL) CouldWrite(c virtualtopic.Client, filter string) bool { return a.could(c, filter, write) }

func (a *ACL) could(c virtualtopic.Client, filter string, sought rights) bool {
	var grants, denies []string
	v := a.viewOf(c, filter)
	for _, e := range v.overlapping() {
		if e.rights == deny {
			denies = append(denies, e.filter)
		} else if e.rights&sought != 0 {
			grants = append(grants, e.filter)
		}
	}
	return slices.ContainsFunc(grants, func(grant string) bool {
		return matchesUndenied(topic.Intersect(grant, v.name), denies)
	})
}

// matchesUndenied reports whether some name matches filter and none of the denies.
//
// A + stands for endlessly many levels, so several denies cover a filter of fixed depth only
// if one of them does. They can share a # between them by depth, so that is tried one depth
// at a time; each further round takes another deny.
func matchesUndenied(filter string, denies []string) bool {
	covered := func(inner string) bool {
		return inner == "" || // no name is empty
			slices.ContainsFunc(denies, func(outer string) bool { return topic.Covers(outer, inner) })
	}
	for !covered(filter) {
		stem, endless := strings.CutSuffix(filter, topic.Rest)
		if !endless || !covered(strings.TrimSuffix(stem, "/")) {
			return true
		}
		filter = stem + topic.Single + "/" + topic.Rest
	}
	return false
}
