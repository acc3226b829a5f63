package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/vtmq/vtmq/storage"
)

// damagedFolder, inside the store's, has the last damaged store that a copy has replaced.
const damagedFolder = "damaged"

// copyStore replaces the replica by the leader's store.
func (n *Node) copyStore(leader *member) error {
	p, err := dialPipe(n.network.conn, leader.Run, forCopy)
	if err != nil {
		return err
	}
	defer p.Close()
	var head [8]byte
	if _, err := io.ReadFull(p, head[:]); err != nil {
		return err
	}
	n.log.Info("copying the store", "from", leader.Name)
	defer context.AfterFunc(n.ctx, func() { p.Close() })()
	r := n.replica
	if err := r.discardStore(); err != nil {
		return fatalError{err}
	}
	if err := storage.Replace(r.options.Dir, p, n.log); err != nil {
		return fmt.Errorf("%w, and the copy failed: %w", errNeedsCopy, err)
	}
	if err := r.reopen(); err != nil {
		return fatalError{err}
	}
	at := r.store.Position()
	if at.Log != n.clusterLog.id { // the leader's store has format 2
		at = storage.Position{Log: n.clusterLog.id, Seq: binary.BigEndian.Uint64(head[:])}
	}
	if err := r.join(at, 0); err != nil {
		return fatalError{err}
	}
	return nil
}

// discardStore closes the store so that a copy can replace it. A store that may hold something which the
// leader's lacks is moved to another folder first.
func (r *replica) discardStore() (err error) {
	switch r.currentStatus().state {
	case damaged:
		if folder := filepath.Join(r.options.Dir, damagedFolder); storage.Exists(r.options.Dir) {
			if err = os.RemoveAll(folder); err == nil {
				err = r.setAside(folder, "this node's damaged store is set aside")
			}
		}
	case diverged:
		err = r.setAside(r.datedFolder(), "this node's store has commits that the cluster has lost, and is set aside")
	default:
	}
	if err != nil {
		return err
	}
	r.updateStatus(func(st *replicaStatus) {
		st.Copying, st.Base, st.position, st.state = true, 0, storage.Position{}, outdated
	})
	return errors.Join(r.save(), r.closeStore())
}

func (r *replica) datedFolder() string {
	return filepath.Join(r.options.Dir, "before-"+time.Now().UTC().Format("20060102-150405"))
}

// setAside moves the store to where an operator can find it.
func (r *replica) setAside(folder, warning string) error {
	if err := errors.Join(r.closeStore(), storage.Move(r.options.Dir, folder)); err != nil {
		return err
	}
	r.log.Warn(warning, "folder", folder)
	return nil
}
