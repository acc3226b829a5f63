package virtualtopic

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

const (
	maxURL         = 8 << 10
	maxBatch       = 1000
	maxConcurrency = 64
)

// A Destination is the sort of system that a push delivers to.
type Destination string

// The destinations.
const (
	Webhook  Destination = "a webhook"
	Postgres Destination = "PostgreSQL"
	Kafka    Destination = "Kafka"
)

var destinationOfScheme = map[string]Destination{"http": Webhook, "https": Webhook, "postgres": Postgres, "postgresql": Postgres, "kafka": Kafka}

// PushOptions are the fields of a push that only one Destination takes.
type PushOptions struct {
	// Headers, Batch and Concurrency are for a webhook. With a Batch of 0, a request's body is one payload.
	Headers     map[string]string `json:"headers,omitempty"`
	Batch       int               `json:"batch,omitempty"`
	Concurrency int               `json:"concurrency,omitempty"`
	// Table is for PostgreSQL.
	Table string `json:"table,omitempty"`
	// KafkaKey may hold placeholders.
	KafkaKey string `json:"kafka_key,omitempty"`
}

// OrNil is the value for Spec.Push.
func (o PushOptions) OrNil() *PushOptions {
	if o.equal(PushOptions{}) {
		return nil
	}
	return &o
}

func (o PushOptions) equal(other PushOptions) bool {
	return maps.Equal(o.Headers, other.Headers) && o.Batch == other.Batch && o.Concurrency == other.Concurrency && o.Table == other.Table && o.KafkaKey == other.KafkaKey
}

// Shown is for operators: it has Hidden for the value of each header.
func (o PushOptions) Shown() PushOptions {
	o.Headers = maps.Clone(o.Headers)
	for name := range o.Headers {
		o.Headers[name] = Hidden
	}
	return o
}

// PushOptions are empty for a rule that has none.
func (s Spec) PushOptions() PushOptions {
	if s.Push == nil {
		return PushOptions{}
	}
	return *s.Push
}

// Destination is what the scheme of a push's URL stands for, or empty.
func (s Spec) Destination() Destination {
	scheme, _, _ := strings.Cut(s.URL, "://")
	return destinationOfScheme[strings.ToLower(scheme)]
}

// checkPush never quotes the URL, which may hold a token. What only a destination can tell is left to the egress.
func (r *Rule) checkPush() error {
	u, err := url.Parse(r.URL)
	options, to := r.PushOptions(), r.Destination()
	switch {
	case max(len(r.URL), len(r.Secret), len(options.KafkaKey)) > maxURL:
		return fmt.Errorf("url, secret and kafka_key cannot be longer than %d bytes", maxURL)
	case strings.Contains(r.URL, Hidden) || r.Secret == Hidden || slices.Contains(slices.Collect(maps.Values(options.Headers)), Hidden):
		return fmt.Errorf("%s stands for a secret that is never shown; put the real one in its place", Hidden)
	case err != nil && placeholder.MatchString(splitURL(r.URL).host):
		return errors.New("a placeholder can stand in the path or query of url, and never in its host")
	case err != nil || to == "" || u.Hostname() == "":
		return errors.New("url must be like https://host/path, postgres://user:password@host/database or kafka://host:9092/topic")
	case to != Webhook && (strings.Contains(u.Path, "@") || strings.Contains(r.URL, "#")):
		return errors.New("in the login of url, write / as %2F, ? as %3F and # as %23")
	case options.Batch < 0 || options.Batch > maxBatch:
		return fmt.Errorf("batch must be between 1 and %d", maxBatch)
	case options.Concurrency < 0 || options.Concurrency > maxConcurrency:
		return fmt.Errorf("concurrency must be between 1 and %d", maxConcurrency)
	case to == Postgres && options.Table == "":
		return errors.New("a push to PostgreSQL needs table")
	}
	for _, field := range []struct {
		name  string
		given bool
		of    Destination
	}{
		{"secret", r.Secret != "", Webhook}, {"headers", len(options.Headers) > 0, Webhook}, {"batch", options.Batch != 0, Webhook},
		{"concurrency", options.Concurrency != 0, Webhook}, {"table", options.Table != "", Postgres}, {"kafka_key", options.KafkaKey != "", Kafka},
	} {
		if field.given && field.of != to {
			return fmt.Errorf("%s is for a push to %s, and this url leads to %s", field.name, field.of, to)
		}
	}
	return nil
}

// pushTarget tells apart the pushes of one topic that have no name.
func (s Spec) pushTarget() string {
	if s.Push == nil {
		return s.URL
	}
	return strings.TrimSuffix(s.URL+"\x00"+s.Push.Table, "\x00")
}

// PairPushes makes a new push the successor of one with no name that the edit drains, if both have the same topic, when and
// sort of destination, and no others do. That is what a config file looks like after the URL of a push has been edited.
func (e *Edit) PairPushes(t *Table) {
	type likeness struct{ topic, about, when, to string }
	e.Predecessors = map[int]*Rule{}
	refilled, inNewSlots := map[slot]bool{}, map[int]bool{}
	for i, spec := range e.Make {
		if spec.Kind != Push {
			continue
		}
		if rule, err := Compile(spec, 0); err == nil { // else making it gives the error
			refilled[rule.slot()], inNewSlots[i] = true, t.InPlaceOf(rule) == nil
		}
	}
	leaving := slices.DeleteFunc(slices.Clone(e.Drain), func(r *Rule) bool { return r.Kind != Push || r.Name != "" || refilled[r.slot()] })
	for _, target := range []func(Spec) string{
		func(s Spec) string { return s.ShownURL() + s.PushOptions().Table },
		func(s Spec) string { return string(s.Destination()) },
	} {
		old, made := map[likeness][]*Rule{}, map[likeness][]int{}
		for _, r := range leaving {
			like := likeness{r.Topic, r.About, r.When, target(r.Spec)}
			old[like] = append(old[like], r)
		}
		for i, spec := range e.Make {
			if inNewSlots[i] && e.Predecessors[i] == nil {
				like := likeness{spec.Topic, spec.About, spec.When, target(spec)}
				made[like] = append(made[like], i)
			}
		}
		for like, places := range made {
			if len(places) == 1 && len(old[like]) == 1 {
				e.Predecessors[places[0]] = old[like][0]
				leaving = slices.DeleteFunc(leaving, func(r *Rule) bool { return r == old[like][0] })
			}
		}
	}
}

// handOver takes a push out of the table, so that one in another slot inherits its lineage, and with that its backlog.
func (t *Table) handOver(from, to *Rule, change *Change) error {
	switch standing := t.InPlaceOf(to); {
	case standing == from:
		return nil
	case from.Kind != Push:
		return fmt.Errorf("a push can replace only a push, and not %s", from)
	case standing != nil:
		return fmt.Errorf("it would replace both %s and %s; remove one of them first", from, standing)
	case from.Owner == ByConfig:
		return fmt.Errorf("it would replace %s, which comes from the config file; change it there", from)
	case from.Name != "" && len(t.Children(from)) > 0:
		return fmt.Errorf("%s is the parent of other rules, so it must keep its name", from)
	}
	t.remove(from)
	if _, inserted := change.fresh[from]; !inserted {
		change.Removed = append(change.Removed, from)
	}
	change.replaced[to.slot()] = from
	return nil
}

// takeBack is handOver for a push that comes back after it was handed over. No two rules may have one lineage.
func (t *Table) takeBack(rule *Rule, change *Change) error {
	at := slices.IndexFunc(t.outbound, func(r *Rule) bool { return r.Lineage == rule.Lineage })
	switch {
	case at < 0 || t.InPlaceOf(rule) != nil:
		return nil
	case !t.outbound[at].Draining:
		return fmt.Errorf("%s has taken the place of %s", t.outbound[at], rule)
	}
	return t.handOver(t.outbound[at], rule, change)
}

// pushDestination words where a push leads, with nothing that may be secret.
func (s Spec) pushDestination() string {
	if table := s.PushOptions().Table; table != "" {
		return s.URLOrigin() + " table " + table
	}
	return s.URLOrigin()
}

// WithSecretsOf fills in each part of a push that is Hidden from another push. It gives nothing to another scheme or host,
// so an edit cannot send a secret anywhere else.
func (s Spec) WithSecretsOf(other Spec) Spec {
	restored := func(given, real string) string {
		if strings.Trim(given, "/?@") == Hidden {
			return cmp.Or(real, given)
		}
		return given
	}
	mine, theirs := splitURL(s.URL), splitURL(other.URL)
	if !strings.EqualFold(mine.scheme, theirs.scheme) || mine.host != theirs.host {
		return s
	}
	s.SecretPath = s.SecretPath || other.SecretPath && mine.path == "/"+Hidden
	if s.URL == other.ShownURL() {
		s.URL = other.URL
	} else {
		s.URL = mine.scheme + restored(mine.login, theirs.login) + mine.host + restored(mine.path, theirs.path) + restored(mine.query, theirs.query) + mine.fragment
	}
	s.Secret = restored(s.Secret, other.Secret)
	options := s.PushOptions()
	options.Headers = maps.Clone(options.Headers)
	for name, value := range options.Headers {
		options.Headers[name] = restored(value, other.PushOptions().Headers[name])
	}
	s.Push = options.OrNil()
	return s
}
