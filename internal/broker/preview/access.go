package preview

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

func describeClient(who virtualtopic.Client) string {
	switch realm, name := message.SplitUser(who.User); {
	case who.ID != "":
		return "the client " + who.ID
	case name != "":
		return "the user " + who.User
	case realm != "":
		return "an anonymous client of the realm " + realm
	}
	return "an anonymous client"
}

// accessAcross says what a forward or copy changes for a client whose rights differ on its two sides.
func accessAcross(acl *access.ACL, who virtualtopic.Client, kind virtualtopic.Kind, from, to string) (effects []string) {
	across := func(from, to string) {
		if acl.CouldRead(who, to) && !acl.CouldRead(who, from) && (kind == virtualtopic.Copy || !acl.Denies(who, from)) {
			effects = append(effects, fmt.Sprintf("would read through %s what is published on %s", to, from))
		}
		if acl.CouldWrite(who, from) && !acl.CouldWrite(who, to) && (kind == virtualtopic.Copy || !acl.Denies(who, to)) {
			effects = append(effects, fmt.Sprintf("would reach the subscribers of %s by writing to %s", to, from))
		}
		if kind == virtualtopic.Forward && acl.Denies(who, to) && (acl.CouldRead(who, from) || acl.CouldWrite(who, from)) {
			effects = append(effects, fmt.Sprintf("would lose topics of %s, since a deny on %s holds for both names", from, to))
		}
	}
	if across(from, to); kind == virtualtopic.Forward {
		across(to, from)
	}
	return effects
}

// lentRight words the right that a rule gives, if any.
func lentRight(rule *virtualtopic.Rule) string {
	switch {
	case !rule.LendsAccess():
		return ""
	case rule.Kind == virtualtopic.Bind:
		return "write to " + rule.To[0]
	}
	return "read " + rule.Topic
}

// access says whose rights a new rule widens, or is at odds with. It is for the known clients, and bears on the touched.
func (e *examiner) access(rule *virtualtopic.Rule, known, touched []virtualtopic.Client) {
	acl := e.router.ACL()
	note := func(who virtualtopic.Client, format string, args ...any) {
		addOnce(&e.Access, describeClient(who)+" "+fmt.Sprintf(format, args...))
	}
	switch from := rule.Filter(); {
	case acl == nil || rule.About != "":
	case rule.LendsAccess():
		addOnce(&e.Access, "the users "+rule.User+" would "+lentRight(rule)+" with no ACL line")
	case rule.Kind.IsOutbound():
		if rule.Kind.HasRemote() && rule.Receives() {
			addOnce(&e.Access, "messages from "+rule.Remote+" would be published on "+from+", whatever the ACL says")
		}
		if !rule.Sends() {
			return
		}
		addOnce(&e.Access, "messages on "+cmp.Or(rule.From, rule.Topic)+" would leave this broker, whatever the ACL says")
	case rule.Kind == virtualtopic.Bind || rule.Kind == virtualtopic.Subscribe:
		for _, who := range known {
			for _, filter := range rule.ActualFilters(who) {
				if rule.Kind == virtualtopic.Bind && !acl.CouldWrite(who, filter) {
					note(who, "may not write to %s, so its messages would be refused", filter)
				} else if rule.Kind == virtualtopic.Subscribe && !acl.CouldRead(who, filter) {
					note(who, "may not read %s, so it would get nothing", filter)
				}
			}
		}
	case rule.Kind == virtualtopic.Forward || rule.Kind == virtualtopic.Copy:
		// A user stands for its clients, unless a pattern sets one apart.
		for _, who := range append(acl.Users(), touched...) {
			if e.effort++; len(e.Access) == MaxListed {
				return
			}
			for _, to := range rule.Targets() {
				for _, text := range accessAcross(acl, who, rule.Kind, from, to) {
					if who.ID == "" || !slices.Contains(accessAcross(acl, virtualtopic.Client{User: who.User}, rule.Kind, from, to), text) {
						note(who, "%s", text)
					}
				}
			}
		}
	}
}
