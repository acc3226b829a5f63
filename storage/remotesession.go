package storage

// A RemoteSession is what this broker must remember of its session at a remote.
type RemoteSession struct {
	Remote string `json:"remote"`
	// Filters are all that the session may be subscribed to, sorted.
	Filters []string `json:"filters,omitempty"`
	// Restoring is set from when the session is found to be new, until the retained values
	// that the remote lacks have been queued for it.
	Restoring bool `json:"restoring,omitempty"`
}

// SaveRemoteSession implements Steering.
func (s *Store) SaveRemoteSession(r RemoteSession) Ticket {
	key := textKey(keyRemoteSession, r.Remote)
	if len(r.Filters) == 0 && !r.Restoring {
		return s.put(key, nil)
	}
	return s.put(key, toJSON(r))
}
