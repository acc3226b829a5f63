package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
)

// A Report is what reading a closed store whole has shown.
type Report struct {
	Findings []Finding
	// Losses are the messages and records that are known to be unreadable, in words.
	Losses []string
	// Uncertain is set if more may be lost than Losses can name. An older version can then stand in for a lost one.
	Uncertain bool
	// These count what can be read.
	Rules, Sessions, Retained, Queued int
}

// Damaged reports whether anything is wrong.
func (r Report) Damaged() bool { return len(r.Findings)+len(r.Losses) > 0 }

// Verify reads the closed store in dir, and changes nothing.
func Verify(dir string) (Report, error) {
	report, err := readClosed(dir, func(r *salvage) error {
		return r.copy(func(_, _ []byte) error { return nil })
	})
	if err != nil {
		return report, fmt.Errorf("verify the store in %s: %w", dir, err)
	}
	return report, nil
}

// Salvage is Verify, and makes a store in another folder of all that can be read.
// Like Restore, it needs a folder that holds no store, and removes what it made if it fails.
func Salvage(dir, into string, log *slog.Logger) (Report, error) {
	report, err := readClosed(dir, func(r *salvage) error {
		from, to := io.Pipe()
		done := make(chan struct{})
		go func() {
			defer close(done)
			to.CloseWithError(writeBackup(to, r.copy))
		}()
		err := restore(into, from, orDiscard(log))
		from.Close()
		<-done
		return err
	})
	if err != nil {
		return report, fmt.Errorf("salvage the store in %s into %s: %w", dir, into, err)
	}
	return report, nil
}

func readClosed(dir string, read func(*salvage) error) (Report, error) {
	if files, err := storeFiles(dir); len(files) == 0 {
		return Report{}, errors.Join(errors.New("the folder holds no store"), err)
	}
	unlock, err := lockFolder(dir)
	if err != nil {
		return Report{}, fmt.Errorf("%w; stop it first", err)
	}
	defer unlock()
	in, err := inspect(dir)
	if err = cmp.Or(checkNotRestoring(dir), err); err != nil {
		return Report{}, err
	}
	r, err := newSalvage(in)
	if err != nil {
		return Report{}, err
	}
	defer r.close()
	err = read(r)
	return r.finish(), err
}
