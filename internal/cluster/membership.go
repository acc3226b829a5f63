package cluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/vtmq/vtmq/storage"
)

// membershipFile lies in the store's folder of a node that has joined a cluster.
const membershipFile = "cluster.json"

// A membership says which log a node's store was built from. The store itself records how far it has followed
// that log.
type membership struct {
	Log string `json:"log"`
	// Copying is set while the store is being replaced, and so is worthless.
	Copying bool `json:"copying,omitempty"`
	// Base is the term in which this node's own store became the cluster's. It is 0 once a majority has copied
	// that store.
	Base      uint64         `json:"base,omitempty"`
	Submitted submittedRules `json:"given,omitzero"`
	// Seq is the position of a store of format 2, until that has been moved into the store.
	Seq *uint64 `json:"seq,omitempty"`
}

// submittedRules identifies the config file's rules that this node last sent to the leader.
type submittedRules struct {
	Hash string `json:"hash"`
	// Store is the identity of the store that took them, so that they are sent again to a seed that replaces it.
	Store string `json:"store"`
}

// CheckNotMember refuses to run a node's store by itself, where it would drift from its cluster's.
func CheckNotMember(dir string) error {
	path := filepath.Join(dir, membershipFile)
	if _, err := os.Stat(path); err == nil {
		return fmt.Errorf("the store in %s is a cluster node's, but the config has no cluster section; to run it alone from now on, delete %s and %s", dir, path, filepath.Join(dir, natsFolder))
	}
	return nil
}

// CheckFreshFolder refuses to restore into what is left of a node's folder, where the
// restored store would count as a damaged one.
func CheckFreshFolder(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, membershipFile)); err == nil {
		return fmt.Errorf("%s is a cluster node's folder; restore into an empty one", dir)
	}
	return nil
}

func readMembership(dir string) (membership, error) {
	return readJSON[membership](filepath.Join(dir, membershipFile), "without that file, the node copies the leader's store")
}

// readJSON returns the zero value if there is no such file. cure goes into the error for one that cannot be read.
func readJSON[T membership | savedRoster](path, cure string) (value T, _ error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return value, fmt.Errorf("read %s: %w; %s", path, err, cure)
	}
	return value, nil
}

func (m membership) write(dir string) error { return writeJSON(filepath.Join(dir, membershipFile), m) }

func writeJSON[T membership | savedRoster](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return writeSyncedFile(path, append(data, '\n'))
}

// writeSyncedFile replaces a file in one step that survives a power loss.
func writeSyncedFile(path string, data []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return cmp.Or(os.Rename(path+".new", path), storage.SyncFolder(filepath.Dir(path)))
}
