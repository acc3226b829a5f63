package mosquitto

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/mosquitto/conf"
)

const (
	blanks = " \t\r\n\v\f"
	// Mosquitto 2.0 finds the last of a user's lines until its hash table grows, which reverses their order each time.
	// With no more lines than this, the table is all but certain not to have grown.
	maxLinesInOrder = 64
	// Before 2.1, Mosquitto takes no other size of salt.
	oldSaltSize = 12
)

// A passwordCopy is a password file with the lines that work in Mosquitto.
type passwordCopy struct {
	name, source string
	users        map[string]bool
}

type passwordLine struct {
	number     int
	user, hash string
	since      conf.Version // the oldest Mosquitto that reads the hash
}

func (t *translation) copyPasswords(d *conf.Directive) *passwordCopy {
	if d == nil {
		return nil
	}
	source := t.paths.Find(d.Value)
	if made := t.passwordCopies[source]; made != nil {
		return made
	}
	_, text := t.readFile(d)
	lines := slices.Collect(strings.Lines(text))
	leftOut := make([]string, len(lines)) // why, for each line that is
	byUser, entries := map[string][]passwordLine{}, 0
	for i, line := range lines {
		if line[0] == '#' || strings.Trim(line, blanks) == "" || !strings.Contains(line, ":") && strings.TrimLeft(line, blanks)[0] == '#' {
			continue
		}
		entries++
		entry, why := parsePasswordLine(line, slices.Max(t.from.Possible))
		if entry.number, leftOut[i] = i+1, why; why == "" {
			lines[i], byUser[entry.user] = entry.user+":"+entry.hash+"\n", append(byUser[entry.user], entry)
		}
	}
	made := &passwordCopy{source: source, users: map[string]bool{}}
	for user, repeated := range byUser {
		kept, known := t.lineInForce(repeated, entries)
		for _, entry := range repeated {
			if !known {
				leftOut[entry.number-1] = fmt.Sprintf("%q has several passwords, and which one Mosquitto takes depends on its version and the size of the file; "+
					"give --mosquitto-version, or set it with 'vtmq passwd'", user)
			} else if made.users[user] = true; entry != kept {
				leftOut[entry.number-1] = fmt.Sprintf("%q is also on line %d, which is the one that Mosquitto uses", user, kept.number)
			}
		}
	}
	made.name = t.addCopy("passwd", source, lines, leftOut)
	t.passwordCopies[source] = made
	return made
}

// addCopy adds a copy of a file, but for the lines that have a reason to be left out, and notes those.
func (t *translation) addCopy(base, source string, lines, leftOut []string) (name string) {
	var text strings.Builder
	for i, line := range lines {
		if leftOut[i] == "" {
			text.WriteString(line)
		} else {
			t.note("%s:%d: The copy leaves this line out: %s.", source, i+1, leftOut[i])
		}
	}
	return t.addFile(base, "", text.String())
}

// parsePasswordLine splits a line as Mosquitto does, which passes over empty fields and those that it has no use for.
// It also says why a line gives nobody a login, without quoting it.
func parsePasswordLine(line string, newest conf.Version) (entry passwordLine, why string) {
	split := func(text string, at rune) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return r == at })
	}
	fields := split(line, ':')
	if len(fields) < 2 {
		return entry, "it is not USER:HASH, so Mosquitto ignores it too"
	}
	entry.user, entry.since = strings.Trim(fields[0], blanks), conf.V21
	parts := split(strings.Trim(fields[1], blanks), '$')
	if len(parts) > 0 {
		if count := map[string]int{"6": 3, "7": 4}[parts[0]]; count > 0 && len(parts) >= count {
			parts = parts[:count]
			if salt, _ := base64.StdEncoding.DecodeString(parts[count-2]); len(salt) == oldSaltSize {
				entry.since = map[string]conf.Version{"6": conf.V16, "7": conf.V20}[parts[0]]
			}
		}
	}
	entry.hash = "$" + strings.Join(parts, "$")
	if err := access.CheckHash(entry.hash); err != nil {
		return entry, err.Error()
	}
	if err := access.CheckUser(entry.user); err != nil {
		return entry, err.Error()
	}
	if entry.since > newest {
		return entry, fmt.Sprintf("Mosquitto %s cannot read its kind of hash", newest)
	}
	return entry, ""
}

// lineInForce picks from one user's lines. Mosquitto 1.6 uses the first and 2.0 the last, and 2.1 does not start.
func (t *translation) lineInForce(repeated []passwordLine, entries int) (_ passwordLine, known bool) {
	first, last := repeated[0], repeated[len(repeated)-1]
	switch {
	case t.from.Version == conf.V16 || !slices.ContainsFunc(repeated, func(l passwordLine) bool { return l.hash != first.hash }):
		return first, true
	case entries > maxLinesInOrder:
		return last, false
	}
	// A hash that 1.6 cannot read was written by a later version.
	later := slices.ContainsFunc(repeated, func(l passwordLine) bool { return l.since > conf.V16 })
	return last, later || !slices.Contains(t.from.Possible, conf.V16)
}
