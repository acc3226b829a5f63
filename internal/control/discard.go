package control

import (
	"errors"
	"strconv"
	"strings"

	"github.com/vtmq/vtmq/internal/broker/admin"
)

// A Discard is the most messages that a change may delete. It is written as a number, or as true for all.
type Discard int64

func parseDiscard(text string) (*Discard, error) {
	switch strings.ToLower(text) {
	case "true":
		return new(Discard(admin.DiscardAll)), nil
	case "false":
		text = "0"
	}
	count, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return nil, errors.New("discard must be a number of messages, true or false")
	}
	return new(Discard(count)), nil
}

// MarshalJSON implements json.Marshaler.
func (d Discard) MarshalJSON() ([]byte, error) {
	if d == admin.DiscardAll {
		return []byte("true"), nil
	}
	return strconv.AppendInt(nil, int64(d), 10), nil
}
