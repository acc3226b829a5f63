package storage

import "github.com/vtmq/vtmq/virtualtopic"

// A syntaxMark is in each record that holds rules. Formats 1 and 2 lack it, and their patterns took a brace
// inside a level for itself. Such a record is upgraded whenever it is read, and never rewritten for that alone.
type syntaxMark struct {
	EscapesBraces bool `json:"escaped,omitempty"`
}

var currentSyntax = syntaxMark{EscapesBraces: true}

// A ruleRecord is a rule as it is stored.
type ruleRecord struct {
	virtualtopic.Spec
	syntaxMark
}

// A changeRecord is an entry of the history as it is stored.
type changeRecord struct {
	*Change
	syntaxMark
}

// upgrade makes a rule from a record with this mark mean what it did when it was stored.
func (m syntaxMark) upgrade(spec *virtualtopic.Spec) {
	migrateForward(spec)
	if !m.EscapesBraces {
		spec.UpgradePatterns()
	}
}
