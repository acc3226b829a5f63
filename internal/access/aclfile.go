package access

import (
	"errors"
	"fmt"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

var rightsByWord = map[string]rights{"read": read, "write": write, "readwrite": read | write, "deny": deny}

func parseACL(text string) (*ACL, error) {
	acl := &ACL{byUser: make(map[string][]entry)}
	user := ""
	err := eachLine(text, func(number int, line string) error {
		keyword, rest := cutWord(line)
		switch keyword {
		case "user":
			if rest == "" {
				return errors.New("the user name is missing")
			}
			user = rest
		case "topic", "pattern":
			e, err := parseEntry(rest)
			if err != nil {
				return err
			}
			e.source = fmt.Sprintf("ACL line %d (%s)", number, line)
			if keyword == "topic" {
				acl.byUser[user] = append(acl.byUser[user], e)
			} else {
				acl.patterns = append(acl.patterns, newPattern(e))
			}
		default:
			return errors.New("a line must start with user, topic, pattern or #")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return acl, nil
}

// parseEntry reads [rights] filter. As in Mosquitto, a single word is always the filter.
func parseEntry(text string) (entry, error) {
	e := entry{filter: text, rights: read | write}
	if word, filter := cutWord(text); filter != "" {
		if e = (entry{filter: filter, rights: rightsByWord[word]}); e.rights == 0 {
			return entry{}, fmt.Errorf("expected read, write, readwrite or deny, not %.32q; a topic with spaces needs one of them before it", word)
		}
	}
	return e, topic.CheckFilter(e.filter)
}

func cutWord(text string) (word, rest string) {
	end := strings.IndexAny(text, blanks)
	if end < 0 {
		return text, ""
	}
	return text[:end], strings.TrimLeft(text[end:], blanks)
}
