package storage

import (
	"encoding/json"
	"fmt"

	"github.com/vtmq/vtmq/virtualtopic"
)

// A queueCopy is a queue as far as a salvage has copied it. Each entry keeps its number, since progress
// refers to that. A lost one becomes a damaged entry, which its reader drops and counts.
type queueCopy struct {
	*salvage
	queueRecord
	id             uint64
	head           uint64 // the first entry that is still needed
	readable, lost int    // of those that are needed
}

func (r *salvage) copyQueue(id uint64) {
	chunks := r.withPrefix(numberKey(keyChunk, id))
	record, _ := r.value(numberKey(keyQueue, id))
	d := decoder{data: record}
	stored := d.queueRecord()
	if d.err != nil {
		if len(chunks) == 0 {
			return
		}
		first := lastNumber([]byte(chunks[0]))
		stored = queueRecord{first: first, progress: Progress{Next: first}}
	}
	var held HeldQueue
	r.readJSON(numberKey(keyHeld, id), &held)
	q := queueCopy{
		salvage: r, id: id, head: max(stored.progress.head(), held.Next),
		queueRecord: queueRecord{first: stored.first, end: stored.first, progress: stored.progress},
	}
	end := max(stored.end, stored.progress.Next, held.Next)
	for _, key := range chunks {
		if first := lastNumber([]byte(key)); first >= q.end {
			q.fillTo(first)
			q.copyChunk(key)
			end = max(end, first+1)
		}
	}
	q.fillTo(end)
	r.put(numberKey(keyQueue, id), q.encode())

	// The next start deletes a queue that nothing owns, such as the overflow of a clean session.
	if owner := r.ownerOf(id); owner != "" {
		if r.report.Queued += q.readable; q.lost > 0 {
			r.lose("%d of the messages for %s", q.lost, owner)
		}
	}
}

// copyChunk leaves a damaged one to fillTo.
func (q *queueCopy) copyChunk(key string) {
	var entries []Entry
	record, _ := q.value(key)
	d := decoder{data: record}
	d.chunk(func(name []byte, entry Entry, ref bodyRef) {
		entry.Name, entry.Body = string(name), &Body{Message: ref.inline, block: ref.block}
		entries = append(entries, entry)
	})
	if d.err != nil {
		return
	}
	for i := range entries {
		lost := !q.refer(entries[i].Body.block)
		if lost {
			entries[i].Body = damagedBody()
		}
		switch {
		case q.end+uint64(i) < q.head:
		case lost:
			q.lost++
		case !entries[i].Body.Damaged():
			q.readable++
		}
	}
	q.add(entries)
}

func (q *queueCopy) fillTo(end uint64) {
	q.lost += int(end - min(max(q.end, q.head), end))
	for q.end < end {
		entries := make([]Entry, min(end-q.end, readEntries))
		for i := range entries {
			entries[i] = damagedEntry()
		}
		q.add(entries)
	}
}

func (q *queueCopy) add(entries []Entry) {
	chunk := appendChunk(nil, entries)
	q.put(chunkKey(q.id, q.end), chunk)
	q.end, q.size = q.end+uint64(len(entries)), q.size+int64(len(chunk))
	for i := range entries {
		q.bytes += entries[i].size()
	}
}

func (r *salvage) readJSON(key string, into any) bool {
	record, ok := r.value(key)
	return ok && json.Unmarshal(record, into) == nil
}

// ownerOf says whose a queue is, or nothing if that is not stored.
func (r *salvage) ownerOf(queue uint64) string {
	var held HeldQueue
	subqueue := Subqueue{Session: queue}
	if _, isSubqueue := r.value(numberKey(keySubqueue, queue)); isSubqueue {
		subqueue.Session = 0
		r.readJSON(numberKey(keySubqueue, queue), &subqueue)
	}
	var session Session
	switch {
	case subqueue.Group != "":
		return fmt.Sprintf("group %q", subqueue.Group)
	case r.readJSON(numberKey(keySession, subqueue.Session), &session):
		return fmt.Sprintf("client %q", session.Client.ID)
	case r.readJSON(numberKey(keyHeld, queue), &held):
		return fmt.Sprintf("the first subscriber of %q", held.Topic)
	case subqueue.Lineage == 0:
		return ""
	}
	for _, key := range r.withPrefix(keyRule) {
		if spec := (virtualtopic.Spec{}); r.readJSON(key, &spec) && spec.Lineage == subqueue.Lineage {
			return describeKey([]byte(key))
		}
	}
	return "a lost rule"
}
