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
	gapsEnd        uint64 // its record accounts for the gaps before this entry
	readable, lost int    // of those that are needed
}

// queueRecord makes up for a lost record from the queue's first chunk. It fails if there is neither.
func (r *salvage) queueRecord(id uint64) (_ queueRecord, ok bool) {
	record, _ := r.value(numberKey(keyQueue, id))
	d := decoder{data: record}
	if stored := d.queueRecord(); d.err == nil {
		return stored, true
	}
	if chunks := r.withPrefix(numberKey(keyChunk, id)); len(chunks) > 0 {
		first := lastNumber([]byte(chunks[0]))
		return queueRecord{first: first, end: first, progress: Progress{Next: first}}, true
	}
	return emptyQueue(), false
}

func (r *salvage) copyQueue(id uint64) {
	stored, ok := r.queueRecord(id)
	f, _ := r.shared.catchUp(&stored, r.shared.joins.of(id, &stored)) // copyShared has made every shared queue
	if !ok && f == nil {
		return
	}
	var held HeldQueue
	r.readJSON(numberKey(keyHeld, id), &held)
	q := queueCopy{
		salvage: r, id: id, head: max(stored.progress.head(), held.Next),
		queueRecord: queueRecord{first: stored.first, end: stored.first, progress: stored.progress},
	}
	end := max(stored.end, stored.progress.Next, held.Next)
	var lastGap gap
	if f != nil {
		end, q.gapsEnd, lastGap = f.chunksEnd, f.chunksEnd, f.lastGap(stored.end)
	}
	for _, key := range r.withPrefix(numberKey(keyChunk, id)) {
		if first := lastNumber([]byte(key)); first >= q.end {
			q.fillTo(first)
			q.copyChunk(key)
			end = max(end, first+1)
		}
	}
	q.fillTo(end)
	if f != nil {
		readable, lost := r.shared.count(f)
		f.chunksEnd, q.readable, q.lost = q.end, q.readable+readable, q.lost+lost
		q.asOf, q.following, q.bytes = r.shared.lastOrder, f.record(), max(q.bytes, stored.bytes)
		q.end += lastGap.count
		q.progress = q.progress.upTo(q.end)
	}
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
	if shared := d.gap(); shared.count > 0 {
		if q.end+shared.count <= max(q.gapsEnd, q.head) {
			q.addChunk(record, shared.count)
		}
		return
	}
	d.chunk(func(name []byte, entry Entry, ref bodyRef) { entries = append(entries, storedEntry(name, entry, ref)) })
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
	chunk := appendNumbers(nil, uint64(len(entries)))
	for _, entry := range entries {
		chunk, q.bytes = appendEntry(chunk, entry), q.bytes+entry.size()
	}
	q.addChunk(chunk, uint64(len(entries)))
}

func (q *queueCopy) addChunk(chunk []byte, count uint64) {
	q.put(chunkKey(q.id, q.end), chunk)
	q.end, q.size = q.end+count, q.size+int64(len(chunk))
}

// storedEntry is an entry that is encoded again as it was, without reading its block.
func storedEntry(name []byte, entry Entry, ref bodyRef) Entry {
	entry.Name, entry.Body = string(name), &Body{Message: ref.inline, block: ref.block}
	return entry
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
