package remotes

import "github.com/vtmq/vtmq/virtualtopic"

// StateTopic is where the broker says whether it is connected to a remote.
func StateTopic(remote string) string {
	return virtualtopic.System + "/broker/connection/" + virtualtopic.Escape(remote) + "/state"
}
