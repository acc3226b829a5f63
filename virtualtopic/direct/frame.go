package direct

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/vtmq/vtmq/internal/route"
)

// Peers exchange frames inside TLS. A frame is its kind, a slot and a length as varints, a seal if it holds a
// message, and the body. A publisher sends each grant once, in a numbered slot of the link, and each message
// then names the slot of its grant.
type frameKind byte

const (
	// These come from the publisher. Its first frame is a pass.
	passFrame frameKind = iota + 1
	grantFrame
	messageFrame
	// These come from the subscriber.
	heartbeatFrame // the first one accepts the pass, and the others show that the subscriber is alive
	returnFrame    // a message that it could not take, for the publisher to send through the broker
	closeFrame     // it is closing
)

// These bound the grants that one link carries. A slot is never used again, so a link that runs out is replaced.
const (
	maxSlots      = 16 * route.MaxRoutes
	maxGrantBytes = 16 << 20
)

type frame struct {
	kind frameKind
	slot int
	seal seal // only in a messageFrame or returnFrame
	body []byte
}

func (k frameKind) sealed() bool { return k == messageFrame || k == returnFrame }

func appendFrame(out []byte, f frame) []byte {
	out = binary.AppendUvarint(append(out, byte(f.kind)), uint64(f.slot))
	if out = binary.AppendUvarint(out, uint64(len(f.body))); f.kind.sealed() {
		out = append(out, f.seal[:]...)
	}
	return append(out, f.body...)
}

// readFrame refuses a frame by its header, before it takes any memory for the body.
func readFrame(r *bufio.Reader, maxPayload int) (f frame, err error) {
	kind, err := r.ReadByte()
	if err != nil {
		return f, err
	}
	limit := 0
	switch f.kind = frameKind(kind); f.kind {
	case passFrame, grantFrame:
		limit = route.MaxToken
	case messageFrame, returnFrame:
		limit = maxPayload
	case heartbeatFrame, closeFrame:
	default:
		return f, fmt.Errorf("a frame has the unknown kind %d", kind)
	}
	slot, slotErr := binary.ReadUvarint(r)
	size, sizeErr := binary.ReadUvarint(r)
	switch {
	case slotErr != nil || sizeErr != nil:
		return f, fmt.Errorf("a frame's header: %w", errors.Join(slotErr, sizeErr))
	case slot >= maxSlots:
		return f, fmt.Errorf("a frame has the slot %d, and the limit is %d", slot, maxSlots)
	case size > uint64(limit):
		return f, fmt.Errorf("a frame has %d bytes, and the limit is %d", size, limit)
	}
	if f.kind.sealed() {
		seal, err := r.Peek(sealSize)
		if err != nil {
			return f, err
		}
		_, _ = r.Discard(copy(f.seal[:], seal)) // they are buffered
	}
	f.slot, f.body = int(slot), make([]byte, size)
	_, err = io.ReadFull(r, f.body)
	return f, err
}
