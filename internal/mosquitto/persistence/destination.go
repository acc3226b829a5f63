package persistence

import (
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A destination is the part of a store that an import writes to.
type destination interface {
	NewID() uint64
	SaveSession(storage.Session) storage.Ticket
	SaveSubscription(id uint64, sub message.Subscription) storage.Ticket
	SaveReceived(id uint64, packetID uint16) storage.Ticket
	SaveRetained(value *storage.RetainedValue, replaces ...string) storage.Ticket
	SaveRules(virtualtopic.Change) storage.Ticket
	SaveSubqueue(storage.Subqueue) storage.Ticket
	OpenQueue(id uint64, reader storage.Reader) storage.Queue
	BeginAtomic()
	EndAtomic()
	// CatchUp waits while the store is behind, and fails if it is full.
	CatchUp() error
}

// dryRun is a destination that keeps nothing, so that a dry run makes its report by the same steps.
type dryRun struct{}

func (dryRun) NewID() uint64                                                 { return 0 }
func (dryRun) SaveSession(storage.Session) storage.Ticket                    { return 0 }
func (dryRun) SaveSubscription(uint64, message.Subscription) storage.Ticket  { return 0 }
func (dryRun) SaveReceived(uint64, uint16) storage.Ticket                    { return 0 }
func (dryRun) SaveRetained(*storage.RetainedValue, ...string) storage.Ticket { return 0 }
func (dryRun) SaveRules(virtualtopic.Change) storage.Ticket                  { return 0 }
func (dryRun) SaveSubqueue(storage.Subqueue) storage.Ticket                  { return 0 }
func (dryRun) OpenQueue(uint64, storage.Reader) storage.Queue                { return dryQueue{} }
func (dryRun) BeginAtomic()                                                  {}
func (dryRun) EndAtomic()                                                    {}
func (dryRun) CatchUp() error                                                { return nil }

// A dryQueue is only appended to.
type dryQueue struct{ storage.Queue }

func (dryQueue) Append(storage.Entry) storage.Ticket        { return 0 }
func (dryQueue) AppendOffline(storage.Entry) storage.Ticket { return 0 }
