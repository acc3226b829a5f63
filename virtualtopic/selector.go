package virtualtopic

import (
	"strings"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
)

// A selector picks the clients that a rule is for.
type selector struct {
	client, user glob
}

func (s selector) picks(c Client) bool {
	return s.client.matches(c.ID) && s.user.matches(c.User) && (len(s.user) < 2 || inOneRealm(s.user[0], c.User))
}

// inOneRealm keeps a pattern of users to the realm that it begins with, so that it lends no right to a like name in another.
func inOneRealm(patternStart, user string) bool {
	wanted, _ := message.SplitUser(patternStart)
	realm, _ := message.SplitUser(user)
	return realm == wanted
}

// scope is the part of the key that a rule is indexed under which keeps it apart from
// the rules made for other clients.
func (s selector) scope() string {
	switch {
	case s.client.exact():
		return "c" + Escape(s.client[0])
	case s.user.exact():
		return "u" + Escape(s.user[0])
	}
	return "*"
}

// scopes are those that can hold a rule for c.
func (c Client) scopes() [3]string {
	return [3]string{"c" + Escape(c.ID), "u" + Escape(c.User), "*"}
}

// A glob is a client or user pattern, split at each *. The nil glob matches everything.
type glob []string

func parseGlob(text string) glob {
	if strings.Trim(text, "*") == "" {
		return nil
	}
	return strings.Split(text, "*")
}

func (g glob) exact() bool { return len(g) == 1 }

// rank orders an exact value before a pattern before *.
func (g glob) rank() int {
	switch {
	case len(g) == 1:
		return 0
	case len(g) == 0, len(g) == 2 && g[1] == "" && topic.TenantOf(g[0]) != "" && topic.Local(g[0]) == "":
		return 2
	}
	return 1
}

func (g glob) matches(text string) bool {
	if len(g) < 2 {
		return g == nil || g[0] == text
	}
	text, ok := strings.CutPrefix(text, g[0])
	for _, part := range g[1 : len(g)-1] {
		if ok {
			_, text, ok = strings.Cut(text, part)
		}
	}
	return ok && strings.HasSuffix(text, g[len(g)-1])
}
