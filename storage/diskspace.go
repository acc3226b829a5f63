package storage

import (
	"errors"

	"github.com/vtmq/vtmq/internal/message"
)

// CheckDiskSpace refuses what is not a message but would still take space, such as a rule or a
// subscription. Only a full disk does that: the limit on the store's size is for messages.
func CheckDiskSpace(store interface{ Full() error }) error {
	if err := store.Full(); errors.Is(err, ErrDiskFull) {
		return message.AsRefusal(err, message.QuotaExceeded)
	}
	return nil
}
