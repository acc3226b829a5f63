// Package mosquitto makes a vtmq config and store from those of a Mosquitto.
//
// The result lets in no client that Mosquitto kept out, and has no operator. Every directive is carried over or reported.
// Mosquitto's files are only read, nothing is overwritten, and a failed import leaves nothing behind. No connection is
// made, and no report or error holds a password or a hash.
package mosquitto

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/config"
	"github.com/vtmq/vtmq/internal/mosquitto/conf"
	"github.com/vtmq/vtmq/internal/mosquitto/persistence"
)

const (
	// ConfigFile is the name of the config in the folder that an import fills.
	ConfigFile = "config.yaml"
	storeDir   = "data"
)

// Options say what to import, and where to.
type Options struct {
	conf.Paths
	// Version may be left out.
	Version conf.Version
	// Out is the folder to fill. A dry run needs none.
	Out    string
	DryRun bool
	// NoDatabase leaves mosquitto.db unread.
	NoDatabase bool
	// Check is the broker's own check of a config and the files that it names.
	Check func(*config.Config) error
	// Progress, which may be nil, follows the reading of the database.
	Progress func(done, total int64)
}

// A Remark is about one directive that was not carried over.
type Remark struct {
	// Place is its file, line and name.
	Place  string
	Advice string
}

// A Report says what an import has made, or would make.
type Report struct {
	Version conf.Version
	// Files has the main config file and those that it includes.
	Files               []string
	Directives, Carried int
	// Listeners says of each where it listens, and for whom.
	Listeners             []string
	Users, Rights         int
	Remotes, BridgeRules  int
	NotCarried, NotNeeded []Remark
	Notes                 []string
	Operator              Operator
	// Database is the path of mosquitto.db. It is empty, and Stored is zero, if none was read.
	Database string
	Stored   persistence.Report
}

// Import reads Mosquitto's files, and fills o.Out with a config that has passed o.Check, the files that it names, and a store.
func Import(ctx context.Context, o Options) (*Report, error) {
	from, err := conf.Read(o.Paths, o.Version)
	if err != nil {
		return nil, err
	}
	t, yaml, err := translate(from, o.Paths, o.NoDatabase)
	if err != nil {
		return nil, err
	}
	database, err := t.findDatabase()
	if err != nil {
		return nil, err
	}
	// The config comes last, so that a folder which has it has everything.
	files := append(t.files, file{ConfigFile, yaml})
	var names []string
	for _, f := range files {
		names = append(names, f.name)
	}
	if o.Out != "" {
		if err := checkFree(o.Out, slices.Concat([]string{ConfigFile, storeDir}, names)...); err != nil {
			return nil, err
		}
	}
	into := o.Out
	if o.DryRun {
		into = ""
	}
	out, err := newOutput(into)
	if err != nil {
		return nil, err
	}
	defer out.close()
	made, err := writeAndCheck(out, files, o.Check)
	if err != nil {
		return nil, errors.New("vtmq would refuse the imported config, so nothing was written: " +
			strings.ReplaceAll(err.Error(), out.staging+string(filepath.Separator), ""))
	}
	report := t.report()
	if report.Database = database; database != "" {
		options := t.databaseOptions(made)
		if options.Path, options.Progress = database, o.Progress; !o.DryRun {
			options.StoreDir, names = out.path(storeDir), slices.Insert(names, 0, storeDir)
		}
		if report.Stored, err = persistence.Import(ctx, options); err != nil {
			return nil, err
		}
		report.Notes = append(report.Notes, report.Stored.Notes...)
	}
	if err := ctx.Err(); err != nil || o.DryRun {
		return report, err
	}
	return report, out.commit(names)
}

func writeAndCheck(out *output, files []file, check func(*config.Config) error) (*config.Config, error) {
	for _, f := range files {
		if err := out.write(f); err != nil {
			return nil, err
		}
	}
	made, err := config.Read(out.path(ConfigFile))
	if err != nil {
		return nil, err
	}
	return made, check(made)
}

func (t *translation) report() *Report {
	r := &Report{Version: t.from.Version, Files: t.from.Files, Remotes: len(t.remotes), Notes: t.notes, Operator: t.suggestOperator()}
	t.account(r)
	for _, l := range t.listeners {
		r.Listeners = append(r.Listeners, l.describe())
	}
	for _, passwords := range t.passwordCopies {
		r.Users += len(passwords.users)
	}
	for _, acl := range t.aclCopies {
		r.Rights += acl.rights
	}
	for _, remote := range t.remotes {
		r.BridgeRules += len(remote.rules)
	}
	return r
}
