package storage

import (
	"github.com/dgraph-io/badger/v4"

	"github.com/vtmq/vtmq/internal/sparkplug"
)

// A Birth is what the last Sparkplug birth on a topic said of its metrics. It is encoded as
//
//	topic, number, timestamp, problem, number of metrics, then for each: name, alias, type and whether it has an alias, ID, template
type Birth struct {
	Topic string
	// Number is higher for a later birth.
	Number uint64
	*sparkplug.Birth
}

// SaveBirth implements Births.
func (s *Store) SaveBirth(b Birth) Ticket {
	return s.put(textKey(keyBirth, b.Topic), appendBirth(nil, b))
}

// DeleteBirth implements Births.
func (s *Store) DeleteBirth(topic string) Ticket { return s.put(textKey(keyBirth, topic), nil) }

func appendBirth(out []byte, b Birth) []byte {
	out = appendBytes(appendNumbers(appendBytes(out, b.Topic), b.Number, b.Timestamp), b.Problem)
	out = appendNumbers(out, uint64(len(b.Metrics)))
	for _, m := range b.Metrics {
		out = appendNumbers(appendBytes(out, m.Name), m.Alias, withFlag(uint64(m.Type), m.HasAlias), uint64(m.ID), uint64(m.Template))
	}
	return out
}

func (d *decoder) birth() Birth {
	topic, number, timestamp, problem := string(d.bytes()), d.number(), d.number(), string(d.bytes())
	metrics := make([]sparkplug.Metric, d.count())
	for i := range metrics {
		name, alias := string(d.bytes()), d.number()
		dataType, hasAlias := d.flagged()
		metrics[i] = sparkplug.Metric{
			Name: name, Alias: alias, HasAlias: hasAlias, Type: sparkplug.DataType(dataType), ID: uint32(d.number()), Template: uint32(d.number()),
		}
	}
	return Birth{topic, number, sparkplug.NewBirth(timestamp, metrics, problem)}
}

func loadBirths(txn *badger.Txn, into *Snapshot) error {
	return scan(txn, keyBirth, func(_, value []byte) error {
		d := decoder{data: value}
		into.Births = append(into.Births, d.birth())
		return d.err
	})
}
