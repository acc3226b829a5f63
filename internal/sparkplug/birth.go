package sparkplug

import (
	"cmp"
	"slices"
	"strings"
)

// A Birth has the names, aliases and types of the metrics of one edge node or device. It never changes.
type Birth struct {
	// Timestamp is that of the message, by the node's clock, or 0.
	Timestamp uint64
	Metrics   []Metric
	// Problem says why the message could not be read. Such a birth has no metrics, and still replaces the one before it.
	Problem string

	byName, byAlias []*Metric
}

// A Metric is what a birth says of one.
type Metric struct {
	Name  string
	Alias uint64
	Type  DataType
	// ID is set for a template, and is the Template of its members. That is 0 in a metric which is in none.
	ID, Template uint32
	HasAlias     bool
}

// ReadBirth reads the payload of an NBIRTH or DBIRTH message.
func ReadBirth(payload []byte) *Birth {
	var r reader
	e := r.open(payload, maxBirthSize)
	metrics := r.appendBirthMetrics(nil, e.message, 0)
	if r.err != nil {
		return NewBirth(e.timestamp.value, nil, r.err.Error())
	}
	return NewBirth(e.timestamp.value, slices.Clone(metrics), "")
}

func (r *reader) appendBirthMetrics(all []Metric, message []byte, template uint32) []Metric {
	for m := range r.metrics(message) {
		if m.name == "" {
			continue
		}
		all = append(all, Metric{Name: m.name, Alias: m.alias.value, HasAlias: m.alias.isSet, Type: m.dataType, Template: template})
		if id := uint32(len(all)); m.value.kind == templateValue && !r.isDefinition(&m) {
			all[id-1].ID = id
			r.nested(func() { all = r.appendBirthMetrics(all, m.value.data, id) })
		}
	}
	return all
}

// NewBirth makes a Birth of its exported fields, and keeps metrics.
func NewBirth(timestamp uint64, metrics []Metric, problem string) *Birth {
	b := &Birth{Timestamp: timestamp, Metrics: metrics, Problem: problem, byName: make([]*Metric, len(metrics))}
	for i := range metrics {
		b.byName[i] = &metrics[i]
	}
	// Of several samples of a template, the first comes first, since only that one need have every member.
	slices.SortFunc(b.byName, func(m, other *Metric) int { return cmp.Or(compareNames(m, other), cmp.Compare(m.ID, other.ID)) })
	b.byAlias = slices.DeleteFunc(slices.Clone(b.byName), func(m *Metric) bool { return !m.HasAlias })
	slices.SortFunc(b.byAlias, func(m, other *Metric) int {
		return cmp.Or(compareAliases(m, other), compareNames(m, other), cmp.Compare(m.ID, other.ID))
	})
	b.byAlias = slices.CompactFunc(b.byAlias, func(m, other *Metric) bool { return compareAliases(m, other) == 0 && m.Name == other.Name })
	return b
}

func compareNames(m, other *Metric) int {
	return cmp.Or(cmp.Compare(m.Template, other.Template), strings.Compare(m.Name, other.Name))
}

func compareAliases(m, other *Metric) int {
	return cmp.Or(cmp.Compare(m.Template, other.Template), cmp.Compare(m.Alias, other.Alias))
}

// Bytes is about how much memory the birth takes, and more than it takes on disk.
func (b *Birth) Bytes() int {
	size := 128 + len(b.Problem)
	for i := range b.Metrics {
		size += 64 + len(b.Metrics[i].Name)
	}
	return size
}

// named finds a metric in a template, or among those that are in none. It returns nil if there is none.
func (b *Birth) named(template uint32, name string) *Metric {
	i, found := slices.BinarySearchFunc(b.byName, Metric{Template: template, Name: name}, func(m *Metric, want Metric) int { return compareNames(m, &want) })
	if !found {
		return nil
	}
	return b.byName[i]
}

// aliased is like named. If the birth gave the alias to several metrics, it returns two of them.
func (b *Birth) aliased(template uint32, alias uint64) (m, other *Metric) {
	i, found := slices.BinarySearchFunc(b.byAlias, Metric{Template: template, Alias: alias}, func(m *Metric, want Metric) int { return compareAliases(m, &want) })
	switch {
	case !found:
		return nil, nil
	case i+1 < len(b.byAlias) && compareAliases(b.byAlias[i], b.byAlias[i+1]) == 0:
		return b.byAlias[i], b.byAlias[i+1]
	}
	return b.byAlias[i], nil
}
