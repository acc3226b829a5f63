package message

import "sync/atomic"

// A Drop is a reason why a message was not delivered.
type Drop uint8

// Every loss has one of these names.
const (
	DropNoSubscriber  Drop = iota // nobody was to receive it
	DropOffline                   // QoS 0, and the subscriber is not connected
	DropSlowConsumer              // QoS 0, and the subscriber is too far behind
	DropExpired                   // its Message Expiry Interval passed in a queue
	DropTooLarge                  // it exceeds the subscriber's Maximum Packet Size
	DropSessionEnded              // it was queued for a session that ended
	DropQueueFull                 // the queue is at limits.max_queue
	DropNotAuthorized             // the client may not use the topic
	DropRefused                   // the topic or a property was refused
	DropStoreFull                 // it had to be stored, and the store is full
	DropReasons                   // the number of reasons
)

var dropNames = [DropReasons]string{
	"no_subscriber", "offline", "slow_consumer", "expired", "too_large", "session_ended",
	"queue_full", "not_authorized", "refused", "store_full",
}

func (d Drop) String() string { return dropNames[d] }

// Drops counts dropped messages by reason.
type Drops [DropReasons]atomic.Int64
