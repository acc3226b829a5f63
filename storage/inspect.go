package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/vtmq/vtmq/storage/badgerfile"
)

// A Finding is something wrong with a store's files.
type Finding struct {
	File, Problem string

	severity severity
}

func (f Finding) String() string { return f.File + " " + f.Problem }

type severity int

const (
	// fatal damage keeps the store from opening.
	fatal severity = iota
	// lostWrites are fatal too, unless the store was left without a sync. A power loss then explains them.
	lostWrites
	// harmless damage is in a file that holds no data, and is made anew.
	harmless
)

// An inspection is what a closed store's files say of each other. Making one changes nothing.
// It reads the tables and memtables whole, but not the value log.
type inspection struct {
	dir      string
	files    map[string][]numberedFile
	findings []Finding

	tables  []numberedFile // those that hold the data
	saved   *commitCount   // nil if commitsFile is missing or damaged
	commits uint64         // the number of the last commit that badger would find
	version uint64         // the highest that badger would find

	pointedTo   map[uint32]int64 // how far into each value log file any entry points
	pointsAway  map[string]bool  // the keys of which some version points to a missing file
	missingLogs []uint32         // the value log files that are missing and needed

	buffer []byte
}

// inspect must be called with the folder locked.
func inspect(dir string) (*inspection, error) {
	files, err := numberedFiles(dir)
	if err != nil {
		return nil, err
	}
	// Badger empties a file before it deletes it.
	files[extValueLog] = slices.DeleteFunc(files[extValueLog], func(f numberedFile) bool { return f.size < badgerfile.LogHeaderSize })
	in := &inspection{dir: dir, files: files, pointedTo: map[uint32]int64{}, pointsAway: map[string]bool{}}
	for _, step := range []func() error{in.checkSmallFiles, in.checkManifest, in.checkTables, in.checkMemtables, in.checkValueLog} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return in, nil
}

func (in *inspection) find(sev severity, file, problem string, args ...any) {
	in.findings = append(in.findings, Finding{file, fmt.Sprintf(problem, args...), sev})
}

// lostKeys reports whether anything that was stored may be missing from the tables and memtables.
func (in *inspection) lostKeys() bool {
	return slices.ContainsFunc(in.findings, func(f Finding) bool { return f.severity != harmless && filepath.Ext(f.File) != extValueLog })
}

// read returns a file's content, which is good until the next call.
func (in *inspection) read(name string) (_ []byte, err error) {
	in.buffer, err = badgerfile.ReadFile(filepath.Join(in.dir, name), in.buffer)
	return in.buffer, err
}

func (in *inspection) checkSmallFiles() error {
	for _, file := range []struct {
		name  string
		sound func([]byte) bool
	}{
		{badgerfile.KeyRegistry, badgerfile.SoundKeyRegistry},
		{badgerfile.Discard, badgerfile.SoundDiscard},
		{commitsFile, func(data []byte) bool {
			count, ok := decodeCommitCount(data)
			if ok {
				in.saved = &count
			}
			return ok || len(data) == 0 // a crash can come between making and writing it
		}},
	} {
		switch data, err := in.read(file.name); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case !file.sound(data):
			in.find(harmless, file.name, "is damaged, but holds no data, and a start makes it anew")
		}
	}
	return nil
}

func (in *inspection) checkManifest() error {
	present := in.files[extTable]
	listed, err := badgerfile.ListedTables(in.dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// It is the first file that badger makes.
		if len(present)+len(in.files[extMemtable])+len(in.files[extValueLog]) > 0 || in.saved != nil {
			in.find(fatal, badgerfile.Manifest, "is missing")
		}
	case errors.Is(err, badgerfile.ErrBadManifest):
		in.find(fatal, badgerfile.Manifest, "is cut short or changed")
	case err != nil:
		return err
	}
	for _, number := range slices.Sorted(maps.Keys(listed)) {
		if !hasNumber(present, number) {
			in.find(fatal, numberedName(number, extTable), "is missing, or else %s is cut short or out of date", badgerfile.Manifest)
		}
	}
	in.tables = slices.Clone(present)
	if !in.lostKeys() {
		// The others are what a crash left of a flush or a compaction, unless checkMemtables finds otherwise.
		in.tables = slices.DeleteFunc(in.tables, func(f numberedFile) bool { return !listed[f.number] })
	}
	in.tables = append(in.tables, in.files[extKeptTable]...)
	return nil
}

// note takes in an entry that badger would find.
func (in *inspection) note(e badgerfile.Entry) {
	in.version = max(in.version, e.Version)
	if p, ok := e.Pointer(); ok {
		if in.pointedTo[p.File] = max(in.pointedTo[p.File], p.End()); in.lacksLog(p.File) {
			in.pointsAway[string(e.Key)] = true
		}
	}
}

// commitNumber is 0 for any entry but that of keyCommits.
func commitNumber(e badgerfile.Entry) uint64 {
	if string(e.Key) != keyCommits {
		return 0
	}
	d := decoder{data: e.Value}
	return d.number()
}

func (in *inspection) checkTables() error {
	for _, table := range in.tables {
		data, err := in.read(table.name)
		if err != nil {
			return err
		}
		damage := badgerfile.ReadTable(data, func(e badgerfile.Entry) {
			in.note(e)
			in.commits = max(in.commits, commitNumber(e))
		})
		if problem := tableProblem(damage); problem != "" {
			in.find(fatal, table.name, "%s", problem)
		}
	}
	return nil
}

// tableProblem is empty for a sound table.
func tableProblem(damage badgerfile.TableDamage) string {
	switch {
	case damage.Index:
		return "is cut short, or changed near its end"
	case damage.Blocks > 0:
		return fmt.Sprintf("is changed: the checksum fails for %d of its blocks", damage.Blocks)
	}
	return ""
}

func (in *inspection) checkMemtables() error {
	unlisted, err := in.unlistedTables()
	if err != nil {
		return err
	}
	var gone uint64
	for _, memtable := range in.files[extMemtable] {
		data, err := in.read(memtable.name)
		if err != nil {
			return err
		}
		damagedAt := badgerfile.ReadMemtable(data, func(e badgerfile.Entry, replayed bool) {
			if !replayed {
				return
			}
			in.note(e)
			delete(unlisted, e.Version)
			if number := commitNumber(e); number > in.commits {
				gone, in.commits = gone+number-1-in.commits, number
			}
		})
		if damagedAt > 0 {
			in.find(lostWrites, memtable.name, "is changed near byte %d, with later commits after that", damagedAt)
		}
	}
	for _, version := range slices.Sorted(maps.Keys(unlisted)) {
		in.find(fatal, badgerfile.Manifest, "is cut short or out of date: it does not list %s", unlisted[version].name)
		in.tables = append(in.tables, unlisted[version])
	}
	if in.saved != nil && in.saved.Count > in.commits {
		gone += in.saved.Count - in.commits
	}
	if gone > 0 && !in.lostKeys() {
		in.find(lostWrites, "a "+extMemtable+" file", "is missing, cut short or changed: %d of the store's commits are gone", gone)
	}
	return nil
}

// unlistedTables returns, by their highest version, the tables that are newer than all in the manifest.
// A crash during a flush leaves such a table, but then the memtable with that version is still there.
func (in *inspection) unlistedTables() (map[uint64]numberedFile, error) {
	unlisted := map[uint64]numberedFile{}
	for _, table := range slices.Backward(in.files[extTable]) {
		if slices.Contains(in.tables, table) {
			break
		}
		data, err := in.read(table.name)
		if err != nil {
			return nil, err
		}
		var version uint64
		damage := badgerfile.ReadTable(data, func(e badgerfile.Entry) { version = max(version, e.Version) })
		if !damage.Index && version > in.version {
			unlisted[version] = table
		}
	}
	return unlisted, nil
}

// lacksLog reports whether a value log file is missing or empty, other than after a known loss.
func (in *inspection) lacksLog(number uint32) bool {
	logs := in.files[extValueLog]
	at := searchNumber(logs, uint64(number))
	return (at < 0 || logs[at].size == badgerfile.LogHeaderSize) && !hasNumber(in.files[extKnownLoss], uint64(number))
}

// checkValueLog looks for missing files. It is usual for old versions to point to files that were collected.
func (in *inspection) checkValueLog() error {
	if len(in.pointsAway) == 0 {
		return nil
	}
	latest, err := in.latest(func(key []byte) bool {
		return in.pointsAway[string(key)] || key[0] == keyLive[0] && in.pointsAway[string(key[1:])]
	})
	needed := map[uint32]int{}
	for key := range in.pointsAway {
		_, live := latest[liveKey(key)]
		if file := latest[key].pointer.File; live && file != 0 && in.lacksLog(file) {
			needed[file]++
		}
	}
	in.missingLogs = slices.Sorted(maps.Keys(needed))
	for _, file := range in.missingLogs {
		in.find(lostWrites, numberedName(file, extValueLog), "is missing or empty, and held %d of the store's records", needed[file])
	}
	return err
}
