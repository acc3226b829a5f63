package storage

import (
	"maps"
	"slices"
)

// A sharedCopy is the shared queues of a salvage. They stay shared in the copy, which has no join
// lists, since each follower gets a record. An entry that is lost becomes a damaged one.
type sharedCopy struct {
	sharedQueues
	joins joins
	// lost and damaged list positions by shared queue: those that are lost now, and those with the ones lost earlier.
	lost, damaged map[uint64][]uint64
}

// copyShared comes before the queues are copied. It adds the queues that only a join list names.
func (r *salvage) copyShared(queues map[uint64]bool) {
	r.shared = sharedCopy{joins: joins{}, lost: map[uint64][]uint64{}, damaged: map[uint64][]uint64{}}
	all := &r.shared
	for _, key := range r.withPrefix(keyShared) {
		if record, ok := r.value(key); ok {
			all.add(lastNumber([]byte(key)), (&decoder{data: record}).sharedRecord())
		}
	}
	for _, key := range r.withPrefix(keyJoinList) {
		if list, ok := r.value(key); !ok || all.joins.add([]byte(key), list) != nil {
			r.lose("a list of the sessions that some messages are for")
		}
	}
	for id := range all.joins {
		queues[id] = queues[id] || r.ownerOf(id) != ""
	}
	maps.DeleteFunc(queues, func(_ uint64, wanted bool) bool { return !wanted })

	// A shared queue reaches as far as anything says, in case its record is lost or out of date.
	reach := func(id, end uint64) *sharedQueue {
		s := all.byID[id]
		if s == nil {
			s = all.add(id, sharedRecord{})
		}
		s.end = max(s.end, end)
		return s
	}
	for _, key := range r.withPrefix(keySharedEntry) {
		reach(lastNumber([]byte(key[:len(key)-8])), lastNumber([]byte(key))+1)
	}
	for id := range queues {
		record, _ := r.queueRecord(id)
		all.lastOrder = max(all.lastOrder, record.asOf)
		for _, run := range all.joins.of(id, &record) {
			end := run.to
			if end == noEnd {
				end = run.from + 1
			}
			reach(run.shared, end).runs[run.span]++
		}
	}
	for _, id := range slices.Sorted(maps.Keys(all.byID)) {
		r.copySharedQueue(all.byID[id])
	}
}

func (r *salvage) copySharedQueue(s *sharedQueue) {
	all, order := &r.shared, s.id
	s.size, s.stored = 0, subtract(union(slices.Collect(maps.Keys(s.runs))), []span{{s.end, noEnd}})
	for _, needed := range s.stored {
		for at := needed.from; at < needed.to; at++ {
			key, entry, lost := sharedEntryKey(s.id, at), damagedEntry(), true
			value, _ := r.value(key)
			order = max(order, (&decoder{data: value}).sharedEntry(func(name []byte, read Entry, ref bodyRef) {
				entry = storedEntry(name, read, ref)
				lost = !r.refer(ref.block)
			}))
			if lost {
				entry.Body, all.lost[s.id] = damagedBody(), append(all.lost[s.id], at)
			}
			if entry.Body.Damaged() {
				all.damaged[s.id] = append(all.damaged[s.id], at)
			}
			value = encodeSharedEntry(order, entry)
			r.put(key, value)
			s.size += int64(len(value))
		}
	}
	s.lastOrder = max(s.lastOrder, order)
	if all.lastOrder = max(all.lastOrder, s.lastOrder); len(s.stored) > 0 {
		r.put(numberKey(keyShared, s.id), s.encode())
	}
}

// count returns how many of a follower's entries can be read, and how many are lost.
func (all *sharedCopy) count(f *follower) (readable, lost int) {
	for _, r := range f.runs {
		within := func(positions []uint64) int {
			from, _ := slices.BinarySearch(positions, r.from)
			to, _ := slices.BinarySearch(positions, r.to)
			return to - from
		}
		readable, lost = readable+int(r.length())-within(all.damaged[r.shared.id]), lost+within(all.lost[r.shared.id])
	}
	return readable, lost
}
