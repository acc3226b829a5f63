package virtualtopic

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Hidden stands where a secret would be shown.
const Hidden = "(hidden)"

// urlParts are a URL as it was written, with its placeholders. Each part has its punctuation, so they add up to the whole.
type urlParts struct{ scheme, login, host, path, query, fragment string }

var urlSyntax = regexp.MustCompile(`(?s)^([^/?#]*//)?([^/?#]*@)?([^/?#]*)([^?#]*)([^#]*)(.*)$`)

func splitURL(text string) urlParts {
	part := urlSyntax.FindStringSubmatch(text) // it matches any text
	return urlParts{part[1], part[2], part[3], part[4], part[5], part[6]}
}

// URLOrigin is the scheme and host of a push's URL. Logs show only that, since some services keep their token
// in the path.
func (s Spec) URLOrigin() string {
	u, err := url.Parse(s.URL)
	if err != nil || s.URL == "" || s.hasStrayLogin(u) {
		return ""
	}
	return u.Scheme + "://" + u.Host
}

// hasStrayLogin reports whether a character that was not escaped has made part of a login look like the host.
func (s Spec) hasStrayLogin(u *url.URL) bool {
	return s.Destination() != Webhook && u.User == nil && strings.Contains(s.URL, "@")
}

// ShownURL is a push's URL for operators: without its login and query, or a secret path.
func (s Spec) ShownURL() string {
	if s.URLOrigin() == "" {
		return ""
	}
	parts := splitURL(s.URL)
	if s.SecretPath {
		parts.path = "/" + Hidden
	}
	if parts.login != "" {
		parts.login = Hidden + "@"
	}
	if len(parts.query) > 1 {
		parts.query = "?" + Hidden
	}
	return strings.ToLower(parts.scheme) + parts.login + parts.host + parts.path + parts.query
}

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

// A Template is the URL or key of a push, whose placeholders stand for the publisher's ID and the named levels of the topic.
type Template struct {
	rule  *Rule
	texts []string // there is one before each placeholder, and one after the last
	holes []hole
}

// A hole is a placeholder in a Template.
type hole struct {
	name   string
	slot   int // of the level, unless the name is clientName
	inPath bool
}

// Template parses a text of the rule. With an error it still returns one, in which the braces that it did not know are plain text,
// as they were to the releases that had no placeholders here. The error does not quote the text, which may hold a token.
func (r *Rule) Template(text string) (t Template, err error) {
	names, done := r.from.levelNames(), 0
	t.rule = r
	for _, at := range placeholder.FindAllStringIndex(text, -1) {
		name := text[at[0]+1 : at[1]-1]
		slot := slices.Index(names, name)
		if name == "" || slot < 0 && name != clientName {
			known := append(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" }), clientName)
			err = fmt.Errorf("a placeholder is not known; there are {%s}, and a level of topic gets a name as in plant/{machine}/#", strings.Join(known, "}, {"))
			continue
		}
		t.texts = append(t.texts, text[done:at[0]])
		t.holes, done = append(t.holes, hole{name, slot, !strings.Contains(text[:at[0]], "?")}), at[1]
	}
	t.texts = append(t.texts, text[done:])
	return t, err
}

// Varies reports whether there is a placeholder.
func (t Template) Varies() bool { return len(t.holes) > 0 }

// Fill gives the text for a message that the rule has matched under a name.
func (t Template) Fill(name, clientID string) (string, error) {
	return t.fill(name, clientID, func(_ hole, value string) (string, error) { return value, nil })
}

// FillURL is Fill with each value escaped. It refuses one that a server could take as a step to another path.
func (t Template) FillURL(name, clientID string) (string, error) {
	return t.fill(name, clientID, func(h hole, value string) (string, error) {
		steps := strings.FieldsFunc(value, func(c rune) bool { return c == '/' || c == '\\' || c == ';' })
		if h.inPath && (len(steps) == 0 || slices.Contains(steps, ".") || slices.Contains(steps, "..")) {
			return "", fmt.Errorf("{%s} is %.64q, which would lead to another path", h.name, value)
		}
		return strings.ReplaceAll(url.QueryEscape(value), "+", "%20"), nil
	})
}

func (t Template) fill(name, clientID string, escape func(hole, string) (string, error)) (string, error) {
	if !t.Varies() {
		return t.texts[0], nil
	}
	got, matches := t.rule.from.match(name, Client{})
	var out strings.Builder
	for i, h := range t.holes {
		value := clientID
		if h.name != clientName {
			if !matches {
				return "", fmt.Errorf("the rule's topic has changed, and finds no {%s} in this message's", h.name)
			}
			value = got.singles[h.slot]
		}
		value, err := escape(h, value)
		if err != nil {
			return "", err
		}
		out.WriteString(t.texts[i] + value)
	}
	return out.String() + t.texts[len(t.holes)], nil
}
