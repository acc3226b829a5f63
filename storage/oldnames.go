package storage

import (
	"strconv"
	"time"

	"github.com/vtmq/vtmq/virtualtopic"
)

// An OldName is a client that has published through a forward, with the names that it has not given up.
type OldName struct {
	Lineage uint64    `json:"line"`
	Client  string    `json:"client"`
	At      time.Time `json:"at"`
	Names   []string  `json:"names"`
	// OnNewName is set if the client has since published some topic of the forward under its new name.
	OnNewName bool `json:"on_new_name,omitempty"`
}

// A WideFilter is a filter that a client held when forwards were made of which it matches both names.
type WideFilter struct {
	virtualtopic.Client
	Filter string `json:"filter"`
	// At is when the client was last known to hold the filter.
	At time.Time `json:"at"`
	// Changes has the numbers of the latest changes that made such forwards, oldest first. Where
	// there have been more, Since is the first, and all from there up to Changes count too.
	Changes []uint64 `json:"changes"`
	Since   uint64   `json:"since,omitempty"`
}

func oldNameKey(use OldName) string { return textKey(numberKey(keyOldName, use.Lineage), use.Client) }

// SaveOldName implements History.
func (s *Store) SaveOldName(use OldName) Ticket { return s.put(oldNameKey(use), toJSON(use)) }

// DeleteOldName implements History.
func (s *Store) DeleteOldName(use OldName) Ticket { return s.put(oldNameKey(use), nil) }

func wideFilterKey(w WideFilter) string { return textKey(keyWideFilter, strconv.Quote(w.ID)+w.Filter) }

// SaveWideFilter implements History.
func (s *Store) SaveWideFilter(w WideFilter) Ticket { return s.put(wideFilterKey(w), toJSON(w)) }

// DeleteWideFilter implements History.
func (s *Store) DeleteWideFilter(w WideFilter) Ticket { return s.put(wideFilterKey(w), nil) }

// migrateForward pins everyone to the new name of a forward from before format 3, which has no
// MadeIn. That is the name which such a forward gave to a filter that matches both.
func migrateForward(spec *virtualtopic.Spec) {
	if spec.Kind == virtualtopic.Forward && len(spec.MadeIn) == 0 {
		spec.Moved = []string{"*"}
	}
}
