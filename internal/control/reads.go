package control

import (
	"encoding/json"
	"slices"
)

// OnlyReads reports whether a request is known to change nothing, so that it can safely be run again.
func OnlyReads(name string, payload []byte) bool {
	command, err := Lookup(name)
	var r Request
	if err != nil || len(payload) > 0 && json.Unmarshal(payload, &r) != nil {
		return false
	}
	return valueOf(r.DryRun) || slices.Contains(inspectCommands, command) && r.Discard == nil || slices.Contains(overviewCommands, command) ||
		command == clusterCommand && r.Drain+r.Resume+r.Remove == "" ||
		slices.Contains([]string{"topics", "unrouted", "find", UsersCommand, "bans", ListQuotasCommand}, name)
}
