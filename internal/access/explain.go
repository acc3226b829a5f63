package access

import (
	"fmt"
	"maps"
	"slices"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// overlapping lists the entries that bear on the view's name or filter.
func (v view) overlapping() (entries []entry) {
	if v.allowedBy != "" {
		entries = append(entries, entry{v.name, read | write, v.allowedBy})
	}
	for _, e := range v.entries {
		if topic.Overlap(e.filter, v.name) {
			entries = append(entries, e)
		}
	}
	for _, patterns := range v.patterns {
		for i := range patterns {
			p := &patterns[i]
			if own, ok := p.filterFor(v.who); ok && topic.Overlap(own, v.name) {
				entries = append(entries, entry{own, p.rights, p.source})
			}
		}
	}
	return entries
}

// WhyRead names the line that decides whether c may read name.
func (a *ACL) WhyRead(c virtualtopic.Client, name string) string { return a.why(c, name, read, "read") }

// WhyWrite names the line that decides whether c may write to name.
func (a *ACL) WhyWrite(c virtualtopic.Client, name string) string {
	return a.why(c, name, write, "write to")
}

func (a *ACL) why(c virtualtopic.Client, name string, sought rights, verb string) string {
	realm, _ := message.SplitUser(c.User)
	entries, where := a.viewOf(c, name).overlapping(), ""
	if _, exists := a.realms[realm]; exists {
		where = "in the realm " + realm + ", "
	} else if realm != "" {
		return fmt.Sprintf("%s has no rights, since the config has no realm %s", c.ID, realm)
	}
	if at := slices.IndexFunc(entries, func(e entry) bool { return e.rights == deny }); at >= 0 {
		return fmt.Sprintf("%s%s denies %s to %s", where, entries[at].source, name, c.ID)
	}
	if at := slices.IndexFunc(entries, func(e entry) bool { return e.rights&sought != 0 }); at >= 0 {
		return fmt.Sprintf("%s%s lets %s %s %s", where, entries[at].source, c.ID, verb, name)
	}
	user := "no user"
	if message.NamedUser(c.User) != "" {
		user = "user " + c.User
	}
	return fmt.Sprintf("%sno ACL line lets %s (%s) %s %s", where, c.ID, user, verb, name)
}

// Denies reports whether a deny line for c matches some name under filter.
func (a *ACL) Denies(c virtualtopic.Client, filter string) bool {
	return slices.ContainsFunc(a.viewOf(c, filter).overlapping(), func(e entry) bool { return e.rights == deny })
}

// Users lists those that have lines of their own, by name, with no client ID.
func (a *ACL) Users() (users []virtualtopic.Client) {
	for _, user := range slices.Sorted(maps.Keys(a.byUser)) {
		users = append(users, virtualtopic.Client{User: user})
	}
	for _, realm := range slices.Sorted(maps.Keys(a.realms)) {
		if file := a.realms[realm]; file != nil {
			for _, who := range file.Users() {
				users = append(users, virtualtopic.Client{User: message.RealmUser(realm, who.User)})
			}
		}
	}
	return users
}
