package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vtmq/vtmq/storage"
)

// aheadBytes is how much of a leader's records may be on their way to JetStream.
const aheadBytes = 4 << 20

// An appender puts the commits of one term in the log, and sends a record before it knows that the last has arrived.
//
// JetStream checks only a record's sequence. So if another node's claim takes the place of one record, the next
// may still get in, behind that claim. The appender then fails at the first, and followers pass over the others:
// see replica.follow.
type appender struct {
	log    *clusterLog
	writer uint64
	// mayRunAhead is set while every node is known to pass over such records.
	mayRunAhead atomic.Bool
	answers     *nats.Subscription
	inbox       string // each answer's subject is this and the record's sequence

	mu sync.Mutex
	// waiting are the records that are not known to be in the log. The first sent of them, with sentBytes, are on their way.
	waiting         []*pendingRecord
	sent, sentBytes int
	last            uint64
}

type pendingRecord struct {
	record
	// accepted gets JetStream's answer to the first try.
	accepted chan bool
}

// newAppender goes on after the record at the sequence last.
func newAppender(log *clusterLog, last, writer uint64) (_ *appender, err error) {
	a := &appender{log: log, writer: writer, last: last, inbox: log.conn.NewInbox() + "."}
	a.answers, err = log.conn.Subscribe(a.inbox+"*", a.noteAnswer)
	return a, err
}

func (a *appender) close() { _ = a.answers.Unsubscribe() } // it fails only with the connection

// add returns the sequence that the delta's last record is to have.
func (a *appender) add(delta storage.Delta) (last uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for piece := range slices.Chunk(delta, chunkSize(a.log.conn)) {
		a.last++
		a.waiting = append(a.waiting, &pendingRecord{record{a.last, a.writer, partRecord, piece}, make(chan bool, 1)})
	}
	a.waiting[len(a.waiting)-1].kind = commitRecord
	a.sendMore()
	return a.last
}

// sendMore sends the records that may go now. The caller holds a.mu.
func (a *appender) sendMore() {
	for a.sent < len(a.waiting) && (a.sent == 0 || a.sentBytes < aheadBytes && a.mayRunAhead.Load()) {
		rec := a.waiting[a.sent]
		a.sent, a.sentBytes = a.sent+1, a.sentBytes+len(rec.body)
		if a.log.conn.PublishMsg(&nats.Msg{
			Subject: logSubjects + a.log.id, Reply: a.inbox + strconv.FormatUint(rec.seq, 10), Data: rec.encode(),
			Header: nats.Header{jetstream.ExpectedLastSeqHeader: {strconv.FormatUint(rec.seq-1, 10)}},
		}) != nil {
			rec.accepted <- false
		}
	}
}

func (a *appender) noteAnswer(msg *nats.Msg) {
	seq, _ := strconv.ParseUint(msg.Subject[len(a.inbox):], 10, 64) // no record has the sequence 0
	var answer struct {
		Seq   uint64              `json:"seq"`
		Error *jetstream.APIError `json:"error"`
	}
	accepted := json.Unmarshal(msg.Data, &answer) == nil && answer.Error == nil && answer.Seq == seq
	a.mu.Lock()
	defer a.mu.Unlock()
	if at := slices.IndexFunc(a.waiting[:a.sent], func(rec *pendingRecord) bool { return rec.seq == seq }); at >= 0 {
		select {
		case a.waiting[at].accepted <- accepted:
		default:
		}
	}
}

// await returns once the log has every record up to a sequence. After an error it must not be called again.
func (a *appender) await(ctx context.Context, seq uint64) error {
	for {
		a.mu.Lock()
		rec := a.waiting[0]
		a.mu.Unlock()
		if err := a.log.settle(ctx, rec.record, rec.accepted); err != nil {
			return err
		}
		a.mu.Lock()
		a.waiting[0], a.waiting = nil, a.waiting[1:]
		a.sent, a.sentBytes = a.sent-1, a.sentBytes-len(rec.body)
		a.sendMore()
		if a.mu.Unlock(); rec.seq == seq {
			return nil
		}
	}
}
