package mosquitto

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/vtmq/vtmq/storage"
)

// An output makes the import's files in a private folder, and moves them to their place only once all are whole.
type output struct {
	dir, staging string
	// made has the folders that were made for dir, outermost first.
	made []string
}

// checkFree refuses a folder that has anything under one of these names.
func checkFree(dir string, names ...string) error {
	for _, name := range names {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s is there already, and the import overwrites nothing; choose another folder with --out", path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// newOutput stages inside dir, so that the move stays within one file system. With no dir, it stages in the system's temporary folder.
func newOutput(dir string) (o *output, err error) {
	o = &output{dir: dir}
	if dir != "" {
		for missing := filepath.Clean(dir); ; missing = filepath.Dir(missing) {
			if _, err := os.Lstat(missing); !errors.Is(err, fs.ErrNotExist) || missing == filepath.Dir(missing) {
				break
			}
			o.made = slices.Insert(o.made, 0, missing)
		}
		err = os.MkdirAll(dir, 0o755)
	}
	if err == nil {
		o.staging, err = os.MkdirTemp(dir, ".vtmq-import-")
	}
	if err != nil {
		o.close()
		return nil, err
	}
	return o, nil
}

func (o *output) path(name string) string { return filepath.Join(o.staging, name) }

// write makes a file that only its owner can read, since most of them hold hashes or passwords.
func (o *output) write(f file) error {
	out, err := os.OpenFile(o.path(f.name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = out.WriteString(f.text)
	return errors.Join(err, out.Sync(), out.Close())
}

// commit moves the names to their place in order, and moves them back if one fails.
func (o *output) commit(names []string) error {
	for i, name := range names {
		err := checkFree(o.dir, name)
		if err == nil {
			err = os.Rename(o.path(name), filepath.Join(o.dir, name))
		}
		if err != nil {
			for _, moved := range names[:i] {
				err = errors.Join(err, os.Rename(filepath.Join(o.dir, moved), o.path(moved)))
			}
			return err
		}
	}
	o.made = nil
	return storage.SyncFolder(o.dir)
}

// close removes all that has not been committed. A folder that has come to hold something else stays.
func (o *output) close() {
	_ = os.RemoveAll(o.staging)
	for _, dir := range slices.Backward(o.made) {
		_ = os.Remove(dir)
	}
}
