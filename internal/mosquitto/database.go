package mosquitto

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/vtmq/vtmq/internal/config"
	"github.com/vtmq/vtmq/internal/mosquitto/persistence"
	"github.com/vtmq/vtmq/virtualtopic"
)

// findDatabase returns the path of mosquitto.db, or nothing if there is none to read.
func (t *translation) findDatabase() (string, error) {
	from := t.from.Section
	persistent := t.take(from, "persistence")
	switch {
	case persistent.False():
		t.leave(persistent, "vtmq always keeps retained values and persistent sessions across a restart. To start afresh, remove the folder data.")
		fallthrough
	case persistent == nil:
		t.note("Mosquitto keeps no database, so its retained values and sessions are not imported. A bridge can bring the values over while it still runs.")
		return "", nil
	case t.noDatabase:
		return "", nil
	}
	location := t.take(from, "persistence_location")
	t.take(from, "persistence_file")
	path := t.paths.Find(t.from.Database())
	_, err := os.Stat(path)
	if err == nil {
		return path, nil
	}
	// A Mosquitto that has never saved has the folder and no file. With no folder either, this is the wrong place to look.
	if _, noFolder := os.Stat(filepath.Dir(path)); !errors.Is(err, fs.ErrNotExist) || noFolder != nil {
		return "", errors.Join(cmp.Or(location, persistent).FileError(err), errors.New("--no-database imports the settings alone"))
	}
	t.note("There is no %s, so the store starts empty. Mosquitto writes that file when it stops; if it has one elsewhere, see --volume.", path)
	return "", nil
}

// databaseOptions says under which logins the new config has the stored sessions, and where the messages for remotes go.
func (t *translation) databaseOptions(made *config.Config) persistence.Options {
	o := persistence.Options{Limits: made.Limits}
	for _, l := range t.listeners {
		o.Listeners = append(o.Listeners, persistence.Listener{
			Port: uint16(l.from.Port), Realm: l.realm.name, Named: l.commonNames || l.realm.passwords != nil, Anonymous: l.realm.anonymous,
		})
	}
	rules := map[string][]virtualtopic.Spec{} // by the name of the remote
	for _, spec := range made.Rules {
		if spec.Kind == virtualtopic.Bridge {
			rules[spec.Remote] = append(rules[spec.Remote], spec)
		}
	}
	for _, b := range t.from.Bridges {
		bridge := persistence.Bridge{Name: b.Name, LocalClientID: cmp.Or(b.Last("local_clientid").Text(), "local."+remoteClientID(b))}
		for _, r := range t.remotes {
			if r.from == b {
				bridge.Rules = rules[r.name]
			}
		}
		o.Bridges = append(o.Bridges, bridge)
	}
	return o
}
