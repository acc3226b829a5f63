package hooks

import (
	"strings"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
)

const (
	// maxUnwrittenReplies bounds the answers kept for a client that sends but never reads.
	maxUnwrittenReplies = 8 << 20
	// maxReason bounds a Reason String.
	maxReason = 1024
)

// replies are the answers to a client's own packets. One that depends on a commit is held
// until then, and so are all after it, which keeps them in order while reading goes on.
type replies struct {
	held      []byte
	barriers  []barrier
	notified  storage.Ticket // the latest commit that the store will report
	unwritten int
}

// A barrier keeps the bytes of held, from start on, back until its ticket is committed.
type barrier struct {
	ticket storage.Ticket
	start  int
}

var errNotReading = message.Refuse(message.QuotaExceeded, "the client does not read its acknowledgements")

// replyTo returns where an answer that must wait for a commit goes. The caller holds o.mu.
func (o *outbox) replyTo(after storage.Ticket) *[]byte {
	r := &o.replies
	o.sent.Packets++
	switch {
	case len(r.barriers) == 0 && o.server.Commits.Committed(after):
		return &o.buffer().data
	case len(r.barriers) == 0 || r.barriers[len(r.barriers)-1].ticket < after:
		r.barriers = append(r.barriers, barrier{after, len(r.held)})
	}
	return &r.held
}

// reply sends an encoded answer once a ticket is committed.
func (o *outbox) reply(packet []byte, after storage.Ticket, out *session.Flusher) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closing.Load() {
		return nil
	}
	to := o.replyTo(after)
	*to = append(*to, packet...)
	o.scheduleFlush(out)
	if o.replies.unwritten += len(packet); o.replies.unwritten > maxUnwrittenReplies {
		return errNotReading
	}
	return nil
}

func (o *outbox) ack(ack wire.Ack, after storage.Ticket, out *session.Flusher) error {
	if ack.Reason != "" {
		if ack.Reason = clipReason(ack.Reason); !o.wantsReasons {
			ack.Reason = "" // [MQTT-3.1.2-29]
		}
	}
	var packet [8]byte
	return o.reply(wire.AppendAck(packet[:0], ack, o.version, int(o.maxPacket)), after, out)
}

func (o *outbox) answer(kind wire.Kind, packetID uint16, r broker.Receipt, out *session.Flusher) error {
	if r.Mode == broker.AckStoreFull && o.version != wire.V5 {
		// Before MQTT 5 an acknowledgement cannot say that the message was refused, so the connection ends instead.
		return message.Refuse(r.Code, "%s", r.Cause)
	}
	return o.ack(wire.Ack{Kind: kind, PacketID: packetID, Code: r.Code, Reason: r.Cause}, r.Ticket, out)
}

// Answer implements broker.Link.
func (o *outbox) Answer(kind wire.Kind, packetID uint16, r broker.Receipt, out *session.Flusher) {
	if err := o.answer(kind, packetID, r, out); err != nil {
		o.Close(message.AsRefusal(err, message.Unspecified))
	}
}

// Release implements session.Link.
func (o *outbox) Release(packetID uint16, after storage.Ticket, out *session.Flusher) {
	if o.ack(wire.Ack{Kind: wire.Pubrel, PacketID: packetID}, after, out) != nil {
		o.Close(errNotReading)
	}
}

// pauseUntil keeps queued messages, such as retained values, behind the next reply.
func (o *outbox) pauseUntil(ticket storage.Ticket) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pause = max(o.pause, ticket)
}

// releaseReplies lets go of the answers whose commit is done, and asks to be told of the
// next such commit. The caller holds o.mu.
func (o *outbox) releaseReplies() {
	r, commits := &o.replies, o.server.Commits
	for len(r.barriers) > 0 {
		if ticket := r.barriers[0].ticket; !commits.Committed(ticket) {
			if r.notified >= ticket || commits.Notify(ticket, o.flushCommitted) {
				r.notified = ticket
				return
			}
		}
		if r.barriers[0].ticket >= o.pause {
			o.pause = 0
		}
		end := len(r.held)
		if len(r.barriers) > 1 {
			end = r.barriers[1].start
		}
		pending := o.buffer()
		pending.data = append(pending.data, r.held[r.barriers[0].start:end]...)
		r.held = append(r.held[:0], r.held[end:]...)
		r.barriers = append(r.barriers[:0], r.barriers[1:]...)
		for i := range r.barriers {
			r.barriers[i].start -= end
		}
	}
	if cap(r.held) > 4<<10 {
		r.held = nil
	}
	o.pause = 0
}

// clipReason shortens a cause and replaces the characters that a Reason String cannot hold.
func clipReason(cause string) string {
	return strings.Map(func(r rune) rune {
		if topic.IsForbidden(r) {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(cause[:min(len(cause), maxReason)], ""))
}
