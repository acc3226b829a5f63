package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// placeFile lies in the store's folder of a node that has joined a cluster.
const placeFile = "cluster.json"

// A place is how far a node's store has followed which log. It is saved after the store, so
// the store may be further; following again from here is harmless.
type place struct {
	Log string `json:"log"`
	Seq uint64 `json:"seq"`
	// Copying is set while the store is being replaced by the leader's, and so is worthless.
	Copying bool `json:"copying,omitempty"`
	// Base is the term in which this node brought its own store in, until a majority has copied that.
	Base  uint64     `json:"base,omitempty"`
	Given givenRules `json:"given,omitzero"`
}

// givenRules are the config's rules that this node last gave the cluster.
type givenRules struct {
	Hash string `json:"hash"`
	// Store is the identity of the store that took them. One that is brought in later gets them too.
	Store string `json:"store"`
}

// CheckNotMember refuses to run a node's store by itself, where it would drift from its cluster's.
func CheckNotMember(dir string) error {
	path := filepath.Join(dir, placeFile)
	if _, err := os.Stat(path); err == nil {
		return fmt.Errorf("the store in %s is a cluster node's, but the config has no cluster section; to run it alone from now on, delete %s", dir, path)
	}
	return nil
}

// CheckFreshFolder refuses to restore into what is left of a node's folder, where the
// restored store would pass for one that has followed the log.
func CheckFreshFolder(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, placeFile)); err == nil {
		return fmt.Errorf("%s is a cluster node's folder; restore into an empty one", dir)
	}
	return nil
}

// A replica is this node's copy of the cluster's store. The node's goroutine owns store and parts.
type replica struct {
	options storage.Options
	store   *storage.Store
	// read is the last record that was read. It is past the place while parts wait for their commit.
	read    uint64
	parts   []byte
	wasOpen bool
	// claimant is the run in the last claim that it read, and claimed is when that was.
	claimant string
	claimed  time.Time

	saveMu       sync.Mutex
	mu           sync.Mutex
	place, saved place
}

func openReplica(options storage.Options) (*replica, error) {
	r := &replica{options: options}
	data, err := os.ReadFile(filepath.Join(options.Dir, placeFile))
	if err == nil {
		err = json.Unmarshal(data, &r.place)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read %s: %w", placeFile, err)
	}
	if r.saved = r.place; r.place.Seq > 0 && !storage.Exists(options.Dir) {
		// An empty store that claimed to be current could lead, and so lose everything.
		r.place.Seq, r.place.Base, r.place.Copying = 0, 0, true
		if err := r.save(); err != nil {
			return nil, err
		}
	}
	if r.place.Copying {
		if err := storage.Remove(options.Dir); err != nil {
			return nil, err
		}
	}
	return r, r.reopen(nil)
}

// reopen starts the store afresh, to follow or, with replicate, to lead.
func (r *replica) reopen(replicate func(storage.Delta) (storage.Position, error)) (err error) {
	if err := r.closeStore(); err != nil {
		return err
	}
	options := r.options
	options.Replicate, r.read, r.parts = replicate, r.at().Seq, nil
	// A store that was closed in the middle of a compaction gives its folder up a little later.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(tick) {
		if r.store, err = storage.Open(options); !errors.Is(err, storage.ErrInUse) || !r.wasOpen || time.Now().After(deadline) {
			r.wasOpen = r.wasOpen || err == nil
			return err
		}
	}
}

// closeStore leaves out the fault of a leader that lost the log: that commit never reached the disk.
func (r *replica) closeStore() error {
	if r.store == nil {
		return nil
	}
	err := r.store.Close()
	if r.store = nil; errors.Is(err, storage.ErrNotReplicated) {
		return nil
	}
	return err
}

func (r *replica) at() place {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.place
}

func (r *replica) move(change func(*place)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.place)
}

// savedSeq is how much of a log this node will never need again.
func (r *replica) savedSeq(log string) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.saved.Log != log {
		return 0
	}
	return r.saved.Seq
}

func (r *replica) save() error {
	r.saveMu.Lock()
	defer r.saveMu.Unlock()
	r.mu.Lock()
	now, same := r.place, r.place == r.saved
	r.mu.Unlock()
	if same {
		return nil
	}
	path := filepath.Join(r.options.Dir, placeFile)
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := cmp.Or(json.NewEncoder(file).Encode(now), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := cmp.Or(os.Rename(path+".new", path), storage.SyncFolder(r.options.Dir)); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.saved = now
	return nil
}

// empty starts again from nothing, at the beginning of a log.
func (r *replica) empty(log string) error {
	r.move(func(p *place) { *p = place{Copying: true, Given: p.Given} })
	if err := cmp.Or(r.save(), r.closeStore(), storage.Remove(r.options.Dir)); err != nil {
		return err
	}
	r.move(func(p *place) { *p = place{Log: log, Given: p.Given} })
	return cmp.Or(r.reopen(nil), r.save())
}

var errNeedsCopy = errors.New("the log no longer reaches back to this node's store")

// follow applies the next records, and reports whether there were any.
func (r *replica) follow(ctx context.Context, j *journal) (moved bool, err error) {
	if r.at().Copying {
		return false, errNeedsCopy
	}
	records, err := j.read(ctx, r.read+1)
	if len(records) == 0 {
		return false, err
	}
	var deltas []storage.Delta
	whole := r.at().Seq
	for _, rec := range records {
		if rec.seq != r.read+1 || rec.kind == baseRecord {
			err = errNeedsCopy
			break
		}
		switch r.read = rec.seq; rec.kind {
		case claimRecord:
			r.claimant, r.claimed = string(rec.body), time.Now()
			r.parts, whole = nil, rec.seq // the last leader never finished that commit
		case partRecord:
			r.parts = append(r.parts, rec.body...)
		case commitRecord:
			deltas, r.parts, whole = append(deltas, append(r.parts, rec.body...)), nil, rec.seq
		default:
			return false, fatal{fmt.Errorf("record %d of the cluster's log has the unknown kind %d; run a newer vtmq", rec.seq, rec.kind)}
		}
	}
	if len(deltas) > 0 {
		defer context.AfterFunc(ctx, r.store.PrepareToClose)() // a full disk must not hold up a stop
		if err := r.store.Follow(deltas, storage.Position{Log: j.id, Seq: whole}); err != nil {
			return false, fatal{err}
		}
	}
	r.move(func(p *place) { p.Seq = whole })
	return true, err
}

// noRules is an empty snapshot.
func noRules() storage.Snapshot { return storage.Snapshot{Rules: virtualtopic.NewTable(nil, 0)} }
