package cluster

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vtmq/vtmq/internal/wait"
)

const (
	streamName = "VTMQ"
	// logSubjects is followed by the log's ID, so a node can never mix up one log's records with another's.
	logSubjects = "vtmq.log."
	// logFormat is the version of the records below, and of the deltas in them.
	logFormat = 1

	// requestTimeout is how long one request to JetStream may take before it is made again.
	requestTimeout = time.Second
	// firstTimeout takes its place for a record's first tries, since JetStream drops what it has when its leader moves.
	firstTimeout = 100 * time.Millisecond
	// appendTimeout outlasts an election in JetStream, which takes up to 9 s and may take two. It is
	// for each record: a large commit that ran out of time would be sent to the next leader, and fail there too.
	appendTimeout = 20 * time.Second
	// readBytes and readRecords bound one read.
	readBytes   = 8 << 20
	readRecords = 2048
)

// A record of the log is its kind, a writer ID as a varint, and a body. The writer ID identifies one term of
// one node. A term is numbered by the sequence of its leader's claim.
type recordKind byte

const (
	claimRecord recordKind = iota + 1 // the body is the run ID of the node that claims the lead
	// baseRecord is a claim by a node whose store was not built from the records before it. All other nodes
	// must copy that store.
	baseRecord
	partRecord   // a piece of a delta
	commitRecord // its last piece
)

type record struct {
	seq, writer uint64
	kind        recordKind
	body        []byte
}

func (rec record) encode() []byte {
	return append(binary.AppendUvarint(append(make([]byte, 0, len(rec.body)+11), byte(rec.kind)), rec.writer), rec.body...)
}

// chunkSize is the most data that goes in one NATS message. It leaves room for headers.
func chunkSize(conn *nats.Conn) int { return min(maxChunk, int(conn.MaxPayload())-1024) }

var (
	errDeposed = errors.New("another node has become the leader")
	errLogLost = errors.New("the cluster's log has been lost")
)

// A clusterLog is the JetStream stream that holds the leaders' claims and commits.
type clusterLog struct {
	conn   *nats.Conn
	js     jetstream.JetStream
	stream jetstream.Stream
	// id tells this log from one that was made again after all copies were lost.
	id string
}

// openLog finds the log, or makes it. It fails while JetStream has no majority.
func openLog(ctx context.Context, conn *nats.Conn, copies int) (*clusterLog, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	stream, err := js.Stream(ctx, streamName)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if copies == 0 { // an existing NATS
			copies = map[bool]int{true: 1, false: 3}[conn.ConnectedClusterName() == ""]
		}
		id := rand.Text()
		stream, err = createStream(ctx, js, jetstream.StreamConfig{
			Name: streamName, Subjects: []string{logSubjects + id}, Replicas: copies, Storage: jetstream.FileStorage, AllowDirect: true,
			Metadata: map[string]string{"id": id, "format": strconv.Itoa(logFormat)},
		})
	}
	if err != nil {
		return nil, err
	}
	metadata := stream.CachedInfo().Config.Metadata
	if format, err := strconv.Atoi(metadata["format"]); err != nil || format > logFormat {
		return nil, fatalError{fmt.Errorf("the stream %s has format %q, but this vtmq reads up to format %d; run a newer vtmq", streamName, metadata["format"], logFormat)}
	}
	return &clusterLog{conn, js, stream, metadata["id"]}, nil
}

// last is the sequence of the newest record, as JetStream's leader knows it.
func (cl *clusterLog) last(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := cl.js.Stream(ctx, streamName)
	if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && stream.CachedInfo().Config.Metadata["id"] != cl.id {
		return 0, errLogLost
	} else if err != nil {
		return 0, err
	}
	return stream.CachedInfo().State.LastSeq, nil
}

// append puts a record at a sequence, and keeps trying for appendTimeout. It fails with
// errDeposed if another record is there.
func (cl *clusterLog) append(ctx context.Context, seq, writer uint64, kind recordKind, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, appendTimeout)
	defer cancel()
	data, checked := record{seq, writer, kind, body}.encode(), time.Now()
	for timeout, pause := 2*firstTimeout, tick/50; ; timeout, pause = min(2*timeout, requestTimeout), min(2*pause, tick/10) {
		try, cancel := context.WithTimeout(ctx, timeout)
		_, err := cl.js.Publish(try, logSubjects+cl.id, data, jetstream.WithExpectLastSequence(seq-1), jetstream.WithRetryAttempts(0))
		cancel()
		if err == nil {
			return nil
		}
		// An earlier try may have got through after all.
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence {
			switch there, _ := cl.read(ctx, seq, 1); {
			case len(there) > 0 && there[0].seq == seq && there[0].writer == writer && there[0].kind == kind && bytes.Equal(there[0].body, body):
				return nil
			case len(there) > 0:
				return errDeposed
			}
		}
		// Nobody answers during an election either, and this question then only holds up the next try.
		if errors.Is(err, jetstream.ErrNoStreamResponse) && time.Since(checked) > 3*tick {
			ask, cancel := context.WithTimeout(ctx, tick)
			_, err := cl.last(ask)
			if cancel(); errors.Is(err, errLogLost) {
				return err
			}
			checked = time.Now()
		}
		if !wait.Sleep(ctx, pause, nil) {
			return fmt.Errorf("the cluster's log takes no more: %w", errors.Join(err, context.Cause(ctx)))
		}
	}
}

// settle is append for a record that has been sent once already. accepted gets the answer to that.
func (cl *clusterLog) settle(ctx context.Context, rec record, accepted <-chan bool) error {
	select {
	case ok := <-accepted:
		if ok {
			return nil
		}
	case <-time.After(firstTimeout):
	}
	return cl.append(ctx, rec.seq, rec.writer, rec.kind, rec.body)
}

// read returns up to most records from seq on, or none. It asks any copy of the log, so it needs no consumer and no
// leader. The copy may be behind, but it holds only what a majority has. If seq has been trimmed, it starts later.
func (cl *clusterLog) read(ctx context.Context, seq uint64, most int) (found []record, err error) {
	inbox := cl.conn.NewInbox()
	sub, err := cl.conn.SubscribeSync(inbox)
	if err != nil {
		return nil, err
	}
	defer sub.Unsubscribe() //nolint:errcheck // it fails only with the connection
	request, _ := json.Marshal(struct {
		Seq      uint64 `json:"seq"`
		Subject  string `json:"next_by_subj"`
		Batch    int    `json:"batch"`
		MaxBytes int    `json:"max_bytes"`
	}{seq, logSubjects + cl.id, most, readBytes})
	if err := cl.conn.PublishRequest("$JS.API.DIRECT.GET."+streamName, inbox, request); err != nil {
		return nil, err
	}
	for {
		next, cancel := context.WithTimeout(ctx, requestTimeout/2)
		msg, err := sub.NextMsgWithContext(next)
		if cancel(); err != nil && len(found) == 0 {
			return nil, err
		}
		if err != nil || msg.Header.Get("Status") != "" { // the end of the batch, or of the log
			return found, nil //nolint:nilerr // the next read goes on from there
		}
		at, err := strconv.ParseUint(msg.Header.Get(jetstream.SequenceHeader), 10, 64)
		if err != nil {
			return nil, err
		} else if len(found) > 0 && at != found[len(found)-1].seq+1 {
			return found, nil
		}
		// A gap before the first must be the log's own, and not a message lost on the way.
		if len(found) == 0 && at != seq && msg.Header.Get("Nats-Last-Sequence") != "0" {
			return nil, nil
		}
		rec, err := parseRecord(at, msg.Data)
		if err != nil {
			return nil, err
		}
		found = append(found, rec)
	}
}

func parseRecord(seq uint64, data []byte) (record, error) {
	writer, size := binary.Uvarint(data[min(1, len(data)):])
	if size <= 0 {
		return record{}, fatalError{fmt.Errorf("record %d of the stream %s is not one of vtmq's", seq, streamName)}
	}
	return record{seq, writer, recordKind(data[0]), data[1+size:]}, nil
}

// trim deletes the records before seq.
func (cl *clusterLog) trim(ctx context.Context, seq uint64) error {
	ctx, cancel := context.WithTimeout(ctx, 5*requestTimeout)
	defer cancel()
	return cl.stream.Purge(ctx, jetstream.WithPurgeSequence(seq))
}

// A fatalError stops the node, since trying again cannot help.
type fatalError struct{ error }

func (f fatalError) Unwrap() error { return f.error }
