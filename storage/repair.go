package storage

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/vtmq/vtmq/storage/badgerfile"
)

// checkFolder refuses a damaged store before badger can make it worse, and then it changes nothing.
// Otherwise it readies the files for badger, and returns the number of the last commit.
func checkFolder(dir string, sync bool, log badgerLog) (commits uint64, err error) {
	unlock, err := lockFolder(dir)
	if err != nil {
		return 0, err
	}
	defer unlock()
	in, err := inspect(dir)
	if err != nil {
		return 0, err
	}
	if in.saved != nil {
		sync = in.saved.Synced
	}
	if at := slices.IndexFunc(in.findings, func(f Finding) bool { return f.severity == fatal || f.severity == lostWrites && sync }); at >= 0 {
		return 0, fmt.Errorf("%w: %s. Nothing was changed; %s", ErrDamaged, in.findings[at], verifyHint(dir))
	}
	for _, f := range in.findings {
		if f.severity == lostWrites {
			log.damaged(fmt.Errorf("%w: %s; with storage.sync off, a power loss can do that", ErrDamaged, f))
		} else if err := os.Remove(filepath.Join(dir, f.File)); err != nil {
			return 0, err
		} else {
			log.log.Warn("making a damaged file of the store anew; it held no data", "file", f.File)
		}
	}
	return in.commits, cmp.Or(in.repairLogHeaders(), in.noteMissingLogs(), in.protectNewestLog(log), in.forgetLosses())
}

func verifyHint(dir string) string {
	return fmt.Sprintf("'vtmq verify --data %s' lists the damage, and with --salvage it saves what can be read", dir)
}

// repairLogHeaders restores the zeros that start each log. Badger takes anything else for an encryption key's ID.
func (in *inspection) repairLogHeaders() error {
	for _, log := range slices.Concat(in.files[extMemtable], in.files[extValueLog]) {
		file, err := os.OpenFile(filepath.Join(in.dir, log.name), os.O_RDWR, 0)
		if err != nil {
			return err
		}
		var id, zeros [badgerfile.KeyIDSize]byte
		if n, _ := file.ReadAt(id[:], 0); n == len(id) && !bytes.Equal(id[:], zeros[:]) {
			_, err = file.WriteAt(zeros[:], 0)
		}
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// noteMissingLogs also leaves an empty file under each number. If badger gave the number to a new
// file, an old pointer could find another key's value there.
func (in *inspection) noteMissingLogs() error {
	for _, number := range in.missingLogs {
		empty := make([]byte, badgerfile.LogHeaderSize)
		if err := cmp.Or(os.WriteFile(filepath.Join(in.dir, numberedName(number, extValueLog)), empty, 0o600), noteLoss(in.dir, number)); err != nil {
			return err
		}
	}
	return nil
}

func noteLoss(dir string, log uint32) error {
	return cmp.Or(os.WriteFile(filepath.Join(dir, numberedName(log, extKnownLoss)), nil, 0o600), SyncFolder(dir))
}

// forgetLosses removes the notes of losses that no key points to any more.
func (in *inspection) forgetLosses() (err error) {
	for _, note := range in.files[extKnownLoss] {
		if in.pointedTo[uint32(note.number)] == 0 {
			err = errors.Join(err, os.Remove(filepath.Join(in.dir, note.name)))
		}
	}
	return err
}

// protectNewestLog is for the file of the value log that badger is about to cut off at its first bad byte.
func (in *inspection) protectNewestLog(log badgerLog) error {
	logs := in.files[extValueLog]
	if len(logs) == 0 {
		return nil
	}
	newest := uint32(logs[len(logs)-1].number)
	return protectLog(in.dir, newest, in.pointedTo[newest], log)
}

// protectLog keeps badger from discarding the sound values after a damaged one, in the first length bytes of a file.
func protectLog(dir string, number uint32, length int64, log badgerLog) error {
	name := numberedName(number, extValueLog)
	sound, err := badgerfile.SoundLength(filepath.Join(dir, name))
	if err != nil || sound >= length {
		return err
	}
	log.damaged(fmt.Errorf("%w: %s is changed or cut short near byte %d", ErrDamaged, name, sound))
	if err := noteLoss(dir, number); err != nil {
		return err
	}
	return badgerfile.CoverDamage(filepath.Join(dir, name))
}

// protectCollectedLog is for a file that badger is about to delete, having saved only what lies before its first bad byte.
func protectCollectedLog(dir string, number uint32, log badgerLog) error {
	info, err := os.Stat(filepath.Join(dir, numberedName(number, extValueLog)))
	if err != nil {
		return err
	}
	return protectLog(dir, number, info.Size(), log)
}
