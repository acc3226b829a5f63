package virtualtopic

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

// bracketsToDots rewrites a path such as payload.a[0]["b"] as payload.a.0.b.
var bracketsToDots = strings.NewReplacer(`.["`, ".", ".[", ".", `["`, ".", "[", ".", `"]`, "", "]", "")

// dataKind is what a name in a target's braces stands for, given that the filter does not capture it.
func dataKind(name string) (levelKind, error) {
	switch dotted := bracketsToDots.Replace(name); {
	case name == keyName:
		return keyLevel, nil
	case strings.HasPrefix(dotted, payloadPrefix) && dotted != name:
		return 0, fmt.Errorf("{%s} cannot have brackets; an index or a field follows a dot, as in {%s}", name, dotted)
	case !strings.HasPrefix(name, payloadPrefix):
		return 0, fmt.Errorf("the filter has no level {%s} to repeat; write {{ and }} for the braces themselves", name)
	case slices.Contains(payloadKeys(name), ""):
		return 0, fmt.Errorf("{%s} has an empty field name; write it like {payload.a.b}", name)
	}
	return payloadLevel, nil
}

// payloadKeys is the path into the payload that a name such as payload.a.b gives.
func payloadKeys(name string) []string { return strings.Split(name[len(payloadPrefix):], ".") }

// hasKey reports whether a target makes one name for each member of an object.
func (p pattern) hasKey() bool { return p.has(keyLevel) }

// usesData reports whether a target's names depend on the payload.
func (p pattern) usesData() bool { return p.has(keyLevel) || p.has(payloadLevel) }

// dataLevels is what a message gives to a target that uses data.
type dataLevels struct {
	key  string                              // for {key}
	text func(keys []string) (string, error) // for {payload.a.b}, called with a and b
}

// fillFrom writes a target out as a name, with its placeholders filled from a match, a client and a message.
func (p pattern) fillFrom(got captures, c Client, data dataLevels) (string, error) {
	name, err := p.write(got, c, data.fill)
	if err == nil {
		err = topic.CheckName(name)
	}
	if err != nil {
		return "", err
	}
	return name, nil
}

// fill is the escaped text of {key} or {payload.a.b}.
func (d dataLevels) fill(l level) (text string, err error) {
	if text = d.key; l.kind == payloadLevel {
		if text, err = d.text(payloadKeys(l.name)); err != nil {
			return "", err
		}
	}
	if text == "" {
		return "", errors.New("it is empty")
	}
	// Escape leaves NUL alone, which no client ID holds but a payload can.
	text = strings.ReplaceAll(Escape(text), "\x00", "%00")
	if l.kind == keyLevel {
		text = strings.ReplaceAll(text, Escape("/"), "/")
	}
	return text, nil
}
