// Package egress carries the messages of push rules to webhooks and those of proxy rules to
// remote brokers, in order and at least once, and brings the remotes' messages back.
package egress

import (
	"log/slog"

	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Options are what an Egress is made from.
type Options struct {
	// Identity is this broker's lasting ID, of 10 letters.
	Identity string
	Version  string
	Commits  storage.Commits
	// OpenInlet is called for each connection to a remote.
	OpenInlet     func(remote string) outlet.Inlet
	MaxPacketSize int
	Log           *slog.Logger
}

// An Egress is safe for use by several goroutines. Only Close waits for a call to an Inlet.
type Egress struct{}

// New returns an Egress that carries nothing yet.
func New(Options) *Egress { return &Egress{} }

// SetRemotes takes the result of LoadRemotes. A remote that has changed is connected to afresh.
func (e *Egress) SetRemotes(map[string]Remote) {}

// Check says why a rule could not be carried.
func (e *Egress) Check(virtualtopic.Spec) error { return nil }

// Carry makes these the exits that are carried.
func (e *Egress) Carry([]outlet.Exit) (ready func()) { return func() {} }

// Close stops carrying.
func (e *Egress) Close() {}
