package storage

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A salvage copies what can be read of a closed store, and makes the copy agree with itself:
// queues have no gaps, nothing refers to a lost block, and sizes and references are counted afresh.
type salvage struct {
	*source
	report   Report
	shared   sharedCopy
	retained RetainedTotals
	out      func(key, value []byte) error
	blocks   map[uint64]*blockUse // those that anything refers to; a size of 0 is a lost one
}

func newSalvage(in *inspection) (*salvage, error) {
	from, err := newSource(in)
	if err != nil {
		return nil, err
	}
	mark, _ := from.value(keyFormat)
	version, _ := strconv.ParseUint(string(mark), 10, 64) // a lost mark is taken for this format
	if err := checkFormat(version); err != nil {
		from.close()
		return nil, err
	}
	return &salvage{source: from, report: Report{Findings: in.findings, Uncertain: in.lostKeys()}, blocks: map[uint64]*blockUse{}}, nil
}

func (r *salvage) finish() Report {
	for _, name := range slices.Sorted(maps.Keys(r.unreadable)) {
		if !slices.ContainsFunc(r.report.Findings, func(f Finding) bool { return f.File == name }) {
			problem := fmt.Sprintf("is damaged: %d of its records cannot be read", len(r.unreadable[name]))
			r.report.Findings = append(r.report.Findings, Finding{File: name, Problem: problem})
		}
	}
	return r.report
}

func (r *salvage) lose(what string, args ...any) {
	r.report.Losses = append(r.report.Losses, fmt.Sprintf(what, args...))
}

func (r *salvage) put(key string, value []byte) {
	if r.err == nil {
		r.err = r.out([]byte(key), value)
	}
	if len(value) >= liveKeySize {
		r.put(liveKey(key), nil)
	}
}

// copy gives out each key and value of the new store.
func (r *salvage) copy(out func(key, value []byte) error) error {
	if r.out = out; !r.finishRedo() {
		r.lose("part of the last commit")
		r.report.Uncertain = true
	}
	queues := map[uint64]bool{}
	for _, key := range r.keys {
		switch kind := key[:1]; kind {
		case keyQueue, keyChunk:
			queues[lastNumber([]byte(key[:len(kind)+8]))] = true
		case keyRetained:
			r.copyRetained(key)
		case keyRecorded:
			if _, hasState := r.value(keyRecording + key[len(kind):len(kind)+8]); hasState { // nothing else would ever delete it
				r.copyRecord(key)
			}
		case keyOldRetained:
			r.copyOldRetained(key)
		case keyChange, keyLastRule, keyBlock, keyBlockUse, keyBlocks, keyLive, keyShared, keySharedEntry, keyJoinList: // these are copied or made below
		case keyRedo, keyFlush, keyPosition: // these mean nothing in another store
		default:
			r.copyRecord(key)
		}
	}
	r.copyShared(queues)
	for _, id := range slices.Sorted(maps.Keys(queues)) {
		r.copyQueue(id)
	}
	r.put(keyRetainedTotals, r.retained.encode())
	r.copyHistory()
	r.copyLastRule()
	r.copyBlocks()
	return r.err
}

func (r *salvage) copyRecord(key string) {
	value, ok := r.value(key)
	if !ok {
		r.lose("%s", describeKey([]byte(key)))
		return
	}
	if r.put(key, value); key[:1] == keyRule {
		r.report.Rules++
	} else if key[:1] == keySession && len(key) == idEnd {
		r.report.Sessions++
	}
}

// copyRetained makes the totals and the index of expiries afresh.
func (r *salvage) copyRetained(key string) {
	if !strings.HasPrefix(key, keyRetainedValue) && !strings.HasPrefix(key, keyRetainedDisplaced) {
		return
	}
	record, _ := r.value(key)
	d := decoder{data: record}
	if value := d.retained(key); r.copyValue(key, record, value, d.err) {
		r.retained.count(value, len(record), 1)
		if expiry := value.expiryKey(key); expiry != "" {
			r.put(expiry, nil)
		}
	}
}

// copyOldRetained leaves the value for the first start to migrate.
func (r *salvage) copyOldRetained(key string) {
	record, _ := r.value(key)
	d := decoder{data: record}
	value, ref := d.oldRetained()
	value.block = ref.block
	r.copyValue(key, record, value, d.err)
}

func (r *salvage) copyValue(key string, record []byte, value *RetainedValue, damage error) (copied bool) {
	switch {
	case damage != nil:
		r.lose("%s", describeKey([]byte(key)))
	case !r.refer(value.block):
		r.lose("the retained value of %q", value.Name)
	default:
		r.put(key, record)
		r.report.Retained++
		return true
	}
	return false
}

// copyHistory leaves out each change of which a part is lost.
func (r *salvage) copyHistory() {
	for keys := r.withPrefix(keyChange); len(keys) > 0; {
		parts := r.withPrefix(keys[0][:len(keyChange)+8])
		keys = keys[len(parts):]
		if record, ok := r.joined(parts); !ok || !json.Valid(record) {
			r.lose("%s", describeKey([]byte(parts[0])))
			continue
		}
		for _, key := range parts {
			r.copyRecord(key)
		}
	}
}

// copyLastRule makes sure that no number of a rule is given out again.
func (r *salvage) copyLastRule() {
	record, _ := r.value(keyLastRule)
	d := decoder{data: record}
	last := d.number()
	if rules := r.withPrefix(keyRule); len(rules) > 0 {
		last = max(last, lastNumber([]byte(rules[len(rules)-1])))
	}
	r.put(keyLastRule, appendNumbers(nil, last))
}

// refer counts a reference to a body's block, and reports whether the body can be read.
func (r *salvage) refer(p blockRef) bool {
	if p.id == 0 {
		return true
	}
	use := r.blocks[p.id]
	if use == nil {
		data, _ := r.value(numberKey(keyBlock, p.id))
		d := decoder{data: data}
		for len(d.data) > 0 {
			d.body()
		}
		if use = new(blockUse); d.err == nil {
			use.size = int64(len(data))
		}
		r.blocks[p.id] = use
	}
	use.references++
	return use.size > 0
}

func (r *salvage) copyBlocks() {
	var totals blockTotals
	for _, id := range slices.Sorted(maps.Keys(r.blocks)) {
		if use := r.blocks[id]; use.size > 0 {
			data, ok := r.value(numberKey(keyBlock, id))
			if !ok {
				r.err = cmp.Or(r.err, fmt.Errorf("block %d could be read only once; copy the folder to a sound disk first", id))
			}
			r.put(numberKey(keyBlock, id), data)
			r.put(numberKey(keyBlockUse, id), use.encode())
			totals = blockTotals{id, totals.size + use.size}
		}
	}
	r.put(keyBlocks, totals.encode())
}
