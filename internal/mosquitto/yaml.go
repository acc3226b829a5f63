package mosquitto

import (
	"fmt"
	"strconv"
	"strings"
)

// A mapping is the lines of some YAML keys with their values, with no indent.
type mapping []string

// add takes a value that is YAML already.
func (m *mapping) add(key, value, comment string) {
	line := key + ": " + value
	if comment != "" {
		line += "  # " + oneLine(comment)
	}
	*m = append(*m, line)
}

// nest adds a key with a mapping under it.
func (m *mapping) nest(key string, inner mapping) {
	*m = append(*m, key+":")
	for _, line := range inner {
		*m = append(*m, "  "+line)
	}
}

// quote writes text so that the config's reader gives it back as it is, with no environment variable filled in.
func quote(text string) string { return strconv.Quote(strings.ReplaceAll(text, "${", "$${")) }

func list(texts ...string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// oneLine keeps a file's name from ending the comment that it is in.
func oneLine(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// OperatorMark begins the lines of config.yaml that add an operator. They are comments until it is removed.
const OperatorMark = "#+ "

func (t *translation) writeYAML() string {
	var listeners, realms, remotes, rules mapping
	for _, l := range t.listeners {
		item := l.fields
		if l.realm.name != "" {
			item = append(mapping{"realm: " + l.realm.name}, item...)
		}
		listeners = append(listeners, "- url: "+quote(l.url))
		for _, line := range item {
			listeners = append(listeners, "  "+line)
		}
	}
	auth := t.realms[0].fields()
	for _, r := range t.realms[1:] {
		realms.nest(r.name, r.fields())
	}
	if o := t.suggestOperator(); o.Port == 0 {
		auth = append(auth, fmt.Sprintf("%soperators: [%s]", OperatorMark, o.User))
	} else {
		listeners = append(listeners, fmt.Sprintf(`%s- {url: "mqtt://127.0.0.1:%d", realm: operators}`, OperatorMark, o.Port))
		realms = append(realms, fmt.Sprintf("%soperators: {password_file: %s, operators: [%s]}", OperatorMark, o.PasswordFile, o.User))
	}
	for _, r := range t.remotes {
		remotes.nest(quote(r.name), r.fields)
		for _, rule := range r.rules {
			to := ""
			if rule.to != rule.from {
				to = ", to: " + quote(rule.to)
			}
			rules = append(rules, fmt.Sprintf("- bridge: {from: %s, remote: %s%s, direction: %s}", quote(rule.from), quote(r.name), to, rule.direction))
		}
		if r.stateCopy != "" {
			rules = append(rules, fmt.Sprintf("- copy: {from: %s, to: %s}", quote(r.stateTopic()), list(r.stateCopy)))
		}
	}

	file := mapping{
		fmt.Sprintf("# Made by 'vtmq import' from %s, read as Mosquitto %s reads it.", oneLine(t.from.Files[0]), t.from.Version),
		"# Paths are relative to this file. Check it with 'vtmq check' after an edit.",
		fmt.Sprintf("# Nobody is an operator yet. The lines that begin with %q add one.", strings.TrimSpace(OperatorMark)),
	}
	section := func(key, comment string, inner mapping) {
		if len(inner) > 0 {
			if file = append(file, ""); comment != "" {
				file = append(file, "# "+comment)
			}
			file.nest(key, inner)
		}
	}
	section("listeners", "", listeners)
	section("auth", "Logins and rights, on the listeners that name no realm.", auth)
	section("realms", "Logins and rights, on the listeners that name one of these.", realms)
	section("limits", "", t.limits())
	section("remotes", "The brokers that Mosquitto's connections led to.", remotes)
	section("rules", "", rules)
	file = append(file, "")
	file.add("http", "off", "with an operator, 127.0.0.1:8183 gives the console")
	return strings.Join(append(file, t.logging()...), "\n") + "\n"
}
