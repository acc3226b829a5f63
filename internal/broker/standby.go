package broker

import (
	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/storage"
)

// A Standby is the large parts of a broker that does not run yet: its resting sessions and its catalogue. A cluster's
// follower has its store keep one up to date, so that New has little left to do, however much is stored.
type Standby struct {
	*registry.Standby
	*catalogue.Set
	// broker has nothing yet but the address of what sessions share.
	broker *Broker
}

var _ storage.Keeper = (*Standby)(nil)

// NewStandby returns an empty one. It writes nothing to the store, and serves for one call of New.
func NewStandby(store storage.Backend) *Standby {
	b := new(Broker)
	return &Standby{registry.NewStandby(&b.shared.Shared), catalogue.NewSet(store, catalogue.Settings{}, nil), b}
}
