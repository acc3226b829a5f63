package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/storage"
)

// A storeState says how a node's store compares with the log.
type storeState string

const (
	current storeState = ""
	// A store that is behind catches up from the log. In the states below, it must be replaced by a copy of
	// the leader's.
	behind storeState = "behind"
	// An outdated store needs records that have been trimmed from the log, or is an unfinished copy.
	outdated storeState = "outdated"
	// A diverged store holds commits that the log has lost.
	diverged storeState = "diverged"
	damaged  storeState = "damaged"
)

func (c storeState) needsCopy() bool { return c != current && c != behind }

// A replicaStatus is what is known of a node's store.
type replicaStatus struct {
	membership
	position storage.Position
	state    storeState
}

// A replica is this node's copy of the cluster's store. The node's goroutine owns the fields above saveMu.
type replica struct {
	options storage.Options
	log     *slog.Logger
	// read is the last record that was read. It is past the store while parts wait for their commit, or records are void.
	read storage.Position
	// matched is set if the last look at the log showed that it still holds what was read.
	matched bool
	parts   []byte
	// void is set from a record that a deposed leader got in behind another's claim, until the next claim.
	void    bool
	wasOpen bool
	standby *broker.Standby // the store keeps it up to date
	// hasLed is set from the end of a term until the store is opened again. The node's clients do not wait for that.
	hasLed bool
	// claimant is the run ID in the last claim that was read, and claimed is when it was read.
	claimant string
	claimed  time.Time

	saveMu sync.Mutex     // held to save, and to set store
	store  *storage.Store // nil while it is damaged or being copied
	saved  membership

	mu     sync.Mutex
	status replicaStatus
	synced storage.Position // survives a power loss
}

// openReplica leaves a member's damaged store closed and untouched. Any other damaged store is an error.
func openReplica(options storage.Options, log *slog.Logger) (_ *replica, err error) {
	r := &replica{options: options, log: log}
	if r.saved, err = readMembership(options.Dir); err != nil {
		return nil, err
	}
	r.status = replicaStatus{membership: r.saved, state: behind}
	if r.saved.Copying {
		if err := storage.Remove(options.Dir); err != nil {
			return nil, err
		}
		if r.saved.Log != "" {
			r.status.state = outdated
			return r, nil
		}
		r.status.Copying = false
	}
	if err := r.open(); err != nil {
		return r, errors.Join(r.noteDamage(err), r.closeStore())
	}
	return r, nil
}

// open reads the store whole, because a follower would not otherwise come across damage until it leads.
func (r *replica) open() error {
	m := r.saved
	if m.Log != "" && !storage.Exists(r.options.Dir) {
		return fmt.Errorf("the files of the store in %s are gone: %w", r.options.Dir, storage.ErrDamaged)
	}
	if err := r.reopen(); err != nil {
		return err
	}
	if err := r.store.Check(); err != nil {
		return err
	}
	switch placed, sound := r.currentStatus().position.Log == m.Log, r.store.Damage() == nil; {
	case placed && sound:
		return nil
	case placed:
		// A power loss has taken its last commits, and its position with them. Only later damage counts.
		return r.reopen()
	case m.Seq != nil && sound:
		// Every leader's store has an identity, so one without has been emptied.
		if snapshot, err := r.store.Peek(); err != nil {
			return err
		} else if *m.Seq == 0 || snapshot.Identity != "" {
			return r.join(storage.Position{Log: m.Log, Seq: *m.Seq}, m.Base)
		}
	}
	return fmt.Errorf("the store in %s has no position in the cluster's log: %w", r.options.Dir, storage.ErrDamaged)
}

// noteDamage takes a member's damaged store out of use. It returns any other error.
func (r *replica) noteDamage(err error) error {
	if !errors.Is(err, storage.ErrDamaged) || r.currentStatus().Log == "" {
		return err
	}
	r.log.Error("this node's store is damaged, and it cannot lead until it has copied the leader's", "cause", err.Error())
	r.updateStatus(func(st *replicaStatus) { st.position, st.state = storage.Position{}, damaged })
	_ = r.closeStore() // it would only repeat the damage
	return nil
}

// reopen starts the store afresh, to follow.
func (r *replica) reopen() error {
	if err := r.closeStore(); err != nil {
		return err
	}
	r.hasLed = false
	store, err := storage.Open(r.options)
	// A store that was closed in the middle of a compaction gives its folder up a little later.
	for deadline := time.Now().Add(time.Minute); errors.Is(err, storage.ErrInUse) && r.wasOpen && time.Now().Before(deadline); {
		time.Sleep(tick)
		store, err = storage.Open(r.options)
	}
	if err != nil {
		return err
	}
	r.wasOpen = true
	r.setStore(store)
	if at := store.Position(); at.Log == r.currentStatus().Log {
		r.readFrom(at)
	}
	r.standby = broker.NewStandby(store)
	return store.StandBy(r.standby)
}

func (r *replica) readFrom(at storage.Position) {
	r.read, r.matched, r.parts, r.void = at, false, nil, false
	r.updateStatus(func(st *replicaStatus) { st.position = at })
}

// join makes the store a member's, at a position. base is as in membership.
func (r *replica) join(at storage.Position, base uint64) error {
	if err := r.store.Follow(nil, at); err != nil {
		return err
	}
	r.readFrom(at)
	r.updateStatus(func(st *replicaStatus) {
		st.membership, st.state = membership{Log: at.Log, Base: base, Submitted: st.Submitted}, behind
	})
	return r.save()
}

func (r *replica) setStore(store *storage.Store) {
	r.saveMu.Lock()
	defer r.saveMu.Unlock()
	r.store = store
}

// closeStore closes the store. It ignores the fault of a leader whose commit the log refused, since that
// commit never reached the disk.
func (r *replica) closeStore() error {
	store := r.store
	if store == nil {
		return nil
	}
	r.setStore(nil)
	if err := store.Close(); !errors.Is(err, storage.ErrNotReplicated) {
		return err
	}
	return nil
}

func (r *replica) currentStatus() replicaStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status
}

func (r *replica) updateStatus(change func(*replicaStatus)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.status)
}

func (r *replica) setState(c storeState) { r.updateStatus(func(st *replicaStatus) { st.state = c }) }

// savedSeq is the sequence up to which this node will never need the log again.
func (r *replica) savedSeq() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.synced.Log != r.status.Log || r.status.state.needsCopy() {
		return 0
	}
	return min(r.synced.Seq, r.status.position.Seq)
}

// save makes the store and then the membership survive a power loss.
func (r *replica) save() error {
	r.saveMu.Lock()
	defer r.saveMu.Unlock()
	now := r.currentStatus().membership
	if r.store != nil && r.store.Position() != r.synced {
		synced, err := r.store.SyncedPosition()
		if err != nil {
			return err
		}
		r.mu.Lock()
		r.synced = synced
		r.mu.Unlock()
	}
	if now == r.saved {
		return nil
	}
	err := now.write(r.options.Dir)
	if err == nil {
		r.saved = now
	}
	return err
}

// reset starts again from nothing, at the beginning of a log.
func (r *replica) reset(log string) error {
	r.updateStatus(func(st *replicaStatus) {
		*st = replicaStatus{membership: membership{Copying: true, Submitted: st.Submitted}, state: behind}
	})
	if err := r.save(); err != nil {
		return err
	}
	if err := cmp.Or(r.closeStore(), storage.Remove(r.options.Dir), r.reopen()); err != nil {
		return err
	}
	return r.join(storage.Position{Log: log}, 0)
}

var (
	errNeedsCopy = errors.New("this node's store cannot catch up from the log")
	// errAhead can also mean that the copy of the log which answered is lagging.
	errAhead = errors.New("the log does not reach as far as this node's store")
)

// next reads the following records. After any pause it first checks that the log still has the record that was
// read last, because a log that loses its end in a power loss gives those numbers to other records.
func (r *replica) next(ctx context.Context, cl *clusterLog) ([]record, error) {
	if r.matched || r.read.Seq == 0 {
		return cl.read(ctx, r.read.Seq+1, readRecords)
	}
	switch records, err := cl.read(ctx, r.read.Seq, readRecords); {
	case len(records) == 0:
		return nil, cmp.Or(err, errAhead)
	case records[0].seq != r.read.Seq:
		r.setState(outdated)
	case records[0].writer != r.read.Writer && r.read.Writer != 0: // a store of format 2 did not note it
		r.setState(diverged)
	default:
		return records[1:], nil
	}
	return nil, errNeedsCopy
}

// follow applies the next records, and reports whether there were any.
//
// A commit counts only if all records since the last claim are that leader's. One of another writer has taken the
// place of a record that the leader needed, so the leader has acknowledged nothing from there on.
func (r *replica) follow(ctx context.Context, cl *clusterLog) (moved bool, err error) {
	if r.store == nil {
		return false, errNeedsCopy
	}
	if err := r.store.Damage(); err != nil {
		return false, fatalError{err}
	}
	records, err := r.next(ctx, cl)
	if r.matched = len(records) > 0; !r.matched {
		return false, err
	}
	var deltas []storage.Delta
	whole := r.currentStatus().position
	for _, rec := range records {
		if rec.seq != r.read.Seq+1 || rec.kind == baseRecord {
			r.setState(outdated)
			err = errNeedsCopy
			break
		}
		r.void = rec.kind != claimRecord && (r.void || r.read.Writer != 0 && rec.writer != r.read.Writer)
		if r.read = (storage.Position{Log: cl.id, Seq: rec.seq, Writer: rec.writer}); r.void {
			continue
		}
		switch rec.kind {
		case claimRecord:
			r.claimant, r.claimed = string(rec.body), time.Now()
			r.parts, whole = nil, r.read // the last leader never finished that commit
		case partRecord:
			r.parts = append(r.parts, rec.body...)
		case commitRecord:
			deltas, r.parts, whole = append(deltas, append(r.parts, rec.body...)), nil, r.read
		default:
			return false, fatalError{fmt.Errorf("record %d of the cluster's log has the unknown kind %d; run a newer vtmq", rec.seq, rec.kind)}
		}
	}
	if whole != r.currentStatus().position {
		defer context.AfterFunc(ctx, r.store.PrepareToClose)() // a full disk must not hold up a stop
		if err := r.store.Follow(deltas, whole); err != nil {
			return false, fatalError{err}
		}
		r.updateStatus(func(st *replicaStatus) { st.position = whole })
	}
	return true, err
}
