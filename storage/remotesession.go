package storage

// A RemoteSession is what this broker must remember of its session at a remote. Its lists are never changed in place.
type RemoteSession struct {
	Remote string `json:"remote"`
	// Address is the host and port of the last connection.
	Address string `json:"address,omitempty"`
	// Filters are all that the session may be subscribed to, sorted. The remote has accepted those that are
	// Granted, and does not send the session's own messages back through those that are NoLocal.
	Filters []string `json:"filters,omitempty"`
	Granted []string `json:"granted,omitempty"`
	NoLocal []string `json:"no_local,omitempty"`
	// Restoring is set from when the session is found to be new, until the retained values
	// that the remote lacks have been queued for it.
	Restoring bool `json:"restoring,omitempty"`

	// Bridges are the numbers of the rules that the remote's SyncedValues are for.
	Bridges []uint64 `json:"bridges,omitempty"`
	// Echoes has the digests of the bridged messages that the remote has yet to send back. Echoed has the
	// latest that it has sent back, each combined with its packet ID.
	Echoes []uint64 `json:"echoes,omitempty"`
	Echoed []uint64 `json:"echoed,omitempty"`

	// BrokerID is set if the remote is a vtmq. ReverseBridges are the client IDs under which any other
	// kind of remote has been found to bridge to this broker.
	BrokerID       string   `json:"broker_id,omitempty"`
	ReverseBridges []string `json:"reverse_bridges,omitempty"`
}

// IsEmpty reports whether the record knows of no session.
func (r RemoteSession) IsEmpty() bool { return r.Address == "" && len(r.Filters) == 0 && !r.Restoring }

// SaveRemoteSession implements RuleState.
func (s *Store) SaveRemoteSession(r RemoteSession) Ticket {
	key := textKey(keyRemoteSession, r.Remote)
	if r.IsEmpty() {
		return s.put(key, nil)
	}
	return s.put(key, toJSON(r))
}
