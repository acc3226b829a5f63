package control

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/virtualtopic"
)

// parseHeaders quotes nothing of a line that it cannot read, since that may be a secret.
func parseHeaders(lines []string) (map[string]string, error) {
	headers := make(map[string]string, len(lines))
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		if name, value = strings.TrimSpace(name), strings.TrimSpace(value); name == "" || value == "" {
			return nil, errors.New("headers: each needs a name and a value, as in 'X-Api-Key: abc'")
		} else if _, twice := headers[name]; twice {
			return nil, fmt.Errorf("headers: %.64q is given twice", name)
		}
		headers[name] = value
	}
	return headers, nil
}

// readHeaders turns a JSON object into lines for parseHeaders.
func readHeaders(object json.RawMessage) (lines []string, _ error) {
	errShape := errors.New(`headers must be an object of names and texts, such as {"X-Api-Key":"abc"}`)
	decoder := json.NewDecoder(bytes.NewReader(object))
	if open, _ := decoder.Token(); open != json.Delim('{') { // it has been parsed
		return nil, errShape
	}
	for decoder.More() {
		var value string
		token, _ := decoder.Token()
		if name, _ := token.(string); decoder.Decode(&value) != nil || strings.Contains(name, ":") {
			return nil, errShape
		}
		lines = append(lines, fmt.Sprintf("%s: %s", token, value))
	}
	return lines, nil
}

// restoreSecrets fills in the hidden secrets of a push that was copied from a listing. They come from the push
// that it says it replaces, or else from one to the same URL.
func (s *Service) restoreSecrets(spec virtualtopic.Spec, replaces string) virtualtopic.Spec {
	if spec.Kind != virtualtopic.Push {
		return spec
	}
	if old := s.broker.Inspect.Rule(replaces); old != nil {
		return spec.WithSecretsOf(old.Spec)
	}
	alike := slices.DeleteFunc(s.broker.Inspect.OutboundRules(), func(r *virtualtopic.Rule) bool { return r.ShownURL() != spec.URL && r.URL != spec.URL })
	narrow := func(keep func(*virtualtopic.Rule) bool) bool {
		kept := slices.DeleteFunc(slices.Clone(alike), func(r *virtualtopic.Rule) bool { return !keep(r) })
		if len(kept) > 0 {
			alike = kept
		}
		return len(kept) > 0
	}
	// Pushes that are listed exactly alike cannot be told apart, and repeating any of them changes nothing.
	if narrow(func(r *virtualtopic.Rule) bool {
		return r.Name == spec.Name && (r.Name != "" || r.Topic == spec.Topic && r.About == spec.About && r.When == spec.When && r.PushOptions().Table == spec.PushOptions().Table)
	}) && narrow(func(r *virtualtopic.Rule) bool {
		return r.Settings == spec.Settings && (r.Secret == spec.Secret || r.Secret != "" && spec.Secret == virtualtopic.Hidden)
	}) {
		alike = alike[:1]
	}
	if len(alike) == 0 {
		return spec
	}
	restored := spec.WithSecretsOf(alike[0].Spec)
	if slices.ContainsFunc(alike, func(r *virtualtopic.Rule) bool {
		other := spec.WithSecretsOf(r.Spec)
		return other.URL != restored.URL || other.Secret != restored.Secret || !maps.Equal(other.PushOptions().Headers, restored.PushOptions().Headers)
	}) {
		return spec
	}
	return restored
}
