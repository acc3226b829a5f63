package mosquitto

import (
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/mosquitto/conf"
	"github.com/vtmq/vtmq/internal/topic"
)

// An aclCopy is an ACL file with the lines that can match a topic.
type aclCopy struct {
	name, source string
	rights       int  // the number of topic and pattern lines
	namesUsers   bool // some right depends on the user name
}

func (t *translation) copyACL(d *conf.Directive) *aclCopy {
	if d == nil {
		return nil
	}
	source := t.paths.Find(d.Value)
	if made := t.aclCopies[source]; made != nil {
		return made
	}
	_, text := t.readFile(d)
	lines := slices.Collect(strings.Lines(text))
	leftOut := make([]string, len(lines))
	made := &aclCopy{source: source}
	var checked strings.Builder // has a line for each of the file's, so that an error has the right number
	var grants, patternDeny int
	for i, line := range lines {
		keyword, rest, _ := strings.Cut(strings.Trim(line, blanks), " ")
		word, filter, _ := strings.Cut(strings.TrimLeft(rest, " "), " ")
		if filter = strings.Trim(filter, blanks); filter == "" {
			word, filter = "", word
		}
		switch {
		case keyword == "user":
			made.namesUsers = true
		case keyword != "topic" && keyword != "pattern":
		case topic.CheckCharacters(filter) != nil:
			// Mosquitto parts words only at spaces. So it takes read, a tab and a filter for one filter, where vtmq would see a grant.
			line, leftOut[i] = "\n", "its topic has a tab or another character that no topic can have, so it matches nothing in Mosquitto either"
		default:
			made.rights++
			made.namesUsers = made.namesUsers || keyword == "pattern" && strings.Contains(filter, "%u")
			if keyword == "topic" && word != "deny" {
				grants++
			} else if keyword == "pattern" && word == "deny" && patternDeny == 0 {
				patternDeny = i + 1
			}
		}
		checked.WriteString(line)
	}
	if err := access.CheckACL(checked.String()); err != nil {
		t.stop(d.Errorf("%s: %w; Mosquitto does not start with such a line either", source, err))
	}
	if grants > 0 && patternDeny > 0 {
		t.note("%s:%d: In Mosquitto, a topic line that grants a right wins over a pattern deny. In vtmq every deny wins, so narrow the pattern if a user needs such a topic.",
			source, patternDeny)
	}
	made.name = t.addCopy("acl", source, lines, leftOut)
	t.aclCopies[source] = made
	return made
}
