package storage

// A Replay is how far one subscription of a persistent session has read the recordings.
type Replay struct {
	Session uint64 `json:"session"`
	Filter  string `json:"filter"`
	// It is owed the messages from the stamp Next on, and before End.
	Next int64 `json:"next"`
	End  int64 `json:"end"`
	// Began is the stamp at which it was subscribed to, and Saved that at which this record was made.
	Began int64 `json:"began"`
	Saved int64 `json:"saved"`
}

func (r Replay) key() string { return textKey(numberKey(keyReplay, r.Session), r.Filter) }

// SaveReplay implements Recordings.
func (s *Store) SaveReplay(r Replay) Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.Saved = s.recordings.clock
	return s.putLocked(r.key(), toJSON(r))
}

// DeleteReplay implements Recordings.
func (s *Store) DeleteReplay(r Replay) Ticket { return s.put(r.key(), nil) }
