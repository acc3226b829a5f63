package inspect

import (
	"time"

	"github.com/vtmq/vtmq/internal/broker/remotes"
	"github.com/vtmq/vtmq/internal/outlet"
)

// LinkState says whether a remote is connected, and since when that has been so.
func (in *Inspector) LinkState(remote string) (outlet.LinkState, time.Time) {
	for _, value := range in.o.Retained.System(remotes.StateTopic(remote)) {
		return outlet.LinkState(value.Body.Payload), time.Unix(0, value.Stamp)
	}
	return outlet.Unused, time.Time{}
}
