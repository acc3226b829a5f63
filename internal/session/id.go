package session

import (
	"crypto/rand"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

const assignedPrefix = "auto-"

// AssignID makes a client ID for a client that has none.
func AssignID() string { return assignedPrefix + rand.Text() }

// IsAssignedID reports whether a client ID has the form of those from AssignID, which end with their session.
func IsAssignedID(clientID string) bool {
	const length = len(assignedPrefix) + 26
	clientID = topic.Local(clientID)
	return len(clientID) == length && strings.HasPrefix(clientID, assignedPrefix)
}

// ID is the session's in the store.
func (s *Session) ID() uint64 { return s.id }
