package storage

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/vtmq/vtmq/virtualtopic"
)

// changePartSize keeps a change of very many rules within the size of one value.
const changePartSize = 1 << 20

// A Change is one entry of the history.
type Change struct {
	Number  uint64    `json:"-"`
	Time    time.Time `json:"time"`
	Who     string    `json:"who"`
	Via     string    `json:"via"`
	Command string    `json:"command"`
	Summary string    `json:"summary"`

	Removed   []NumberedSpec `json:"removed,omitempty"`
	Added     []NumberedSpec `json:"added,omitempty"`
	Described *Described     `json:"described,omitempty"`
	Taught    *Taught        `json:"taught,omitempty"`
	Ban       *BanChange     `json:"ban,omitempty"`
	// Users have their hashes, which an undo needs and nothing shows.
	Users []UserChange `json:"users,omitempty"`
	// Moved are the descriptions that its forwards took from their topics.
	Moved []Moved `json:"moved,omitempty"`
	// Undoes is the number of the change that this one took back.
	Undoes uint64 `json:"undoes,omitempty"`
	// Irreversible says why the change cannot be undone.
	Irreversible string `json:"final,omitempty"`

	parts uint64 // as stored
}

// A NumberedSpec is a rule in the history. It shares the Spec of the rule itself, which never changes.
type NumberedSpec struct {
	Number uint64 `json:"number"`
	*virtualtopic.Spec
}

// Described is a change of what was said of a topic. Nil is no description.
type Described struct {
	Topic  string       `json:"topic"`
	Before *Description `json:"before,omitempty"`
	After  *Description `json:"after,omitempty"`
}

// Taught is a topic under auto/ as it was when it was retired, and the examples that the described topic got from it.
type Taught struct {
	Group    KnownTopic `json:"group"`
	Examples []string   `json:"examples,omitempty"`
}

// Moved is a description that a forward took from a topic. To is where it went, unless that topic had its own.
type Moved struct {
	From string `json:"from"`
	To   string `json:"to,omitempty"`
	// Leaves is set if a forward got another to. It is the earlier target, where the description was before.
	Leaves      string       `json:"leaves,omitempty"`
	Description *Description `json:"description"`
}

func changeKey(number, part uint64) string { return numberKey(numberKey(keyChange, number), part) }

// SaveChange implements History.
func (s *Store) SaveChange(change *Change) (ticket Ticket) {
	data := toJSON(changeRecord{change, currentSyntax})
	s.mu.Lock()
	defer s.mu.Unlock()
	for part := range slices.Chunk(data, changePartSize) {
		ticket = s.putLocked(changeKey(change.Number, change.parts), part)
		change.parts++
	}
	return ticket
}

// DeleteChange implements History.
func (s *Store) DeleteChange(change *Change) (ticket Ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for part := range change.parts {
		ticket = s.putLocked(changeKey(change.Number, part), nil)
	}
	return ticket
}

// loadHistory comes after loadRules.
func loadHistory(txn *badger.Txn, into *Snapshot) error {
	var records [][]byte
	err := scan(txn, keyChange, func(key, part []byte) error {
		if lastNumber(key) == 0 || len(records) == 0 {
			records, into.History = append(records, nil), append(into.History, &Change{Number: lastNumber(key[:len(key)-8])})
		}
		last := len(records) - 1
		records[last] = append(records[last], part...)
		into.History[last].parts++
		return nil
	})
	for i, record := range records {
		change := changeRecord{Change: into.History[i]}
		if err == nil {
			err = json.Unmarshal(record, &change)
		}
		err = cmp.Or(err, change.shareSpecs(change.Removed, into.Rules), change.shareSpecs(change.Added, into.Rules))
	}
	return err
}

// shareSpecs upgrades specs, and puts those of the rules in force in place of their copies.
func (m syntaxMark) shareSpecs(specs []NumberedSpec, table *virtualtopic.Table) error {
	for i, s := range specs {
		if s.Spec == nil {
			return fmt.Errorf("the history has rule %d without its fields", s.Number)
		}
		m.upgrade(s.Spec)
		if rule := table.RuleByNumber(s.Number); rule != nil && reflect.DeepEqual(&rule.Spec, s.Spec) {
			specs[i].Spec = &rule.Spec
		}
	}
	return nil
}
