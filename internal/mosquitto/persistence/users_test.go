package persistence

import (
	"math"
	"math/bits"
	"strconv"
	"testing"

	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestASessionGetsTheUserThatItsClientLogsInAs(t *testing.T) {
	t.Parallel()
	const inner, outer, certified = 1883, 8883, 8884
	open, passwords := Listener{Port: inner, Anonymous: true}, Listener{Port: outer, Named: true}
	mixed := Listener{Port: inner, Named: true, Anonymous: true}
	realms := []Listener{{Port: inner, Realm: "local", Anonymous: true}, passwords}
	// A user that begins with ? is in doubt, so that any client may take its session.
	type session struct {
		port       uint16
		name, want string
	}
	for name, c := range map[string]struct {
		version   uint32
		listeners []Listener
		sessions  []session
	}{
		"a name counts only with a password": {6, []Listener{open}, []session{{inner, "made up", ""}, {0, "made up", ""}}},
		"by listener":                        {6, realms, []session{{inner, "ann", "local::"}, {outer, "ann", "ann"}, {outer, "ann", "ann"}}},
		"the port is forgotten":              {6, realms, []session{{0, "ann", "?unknown-listener::ann"}, {0, "", "local::"}}},
		"and one listener has names":         {6, []Listener{open, {Port: certified, Named: true}}, []session{{0, "ann", "?ann"}, {0, "", ""}}},
		"and all have names":                 {6, []Listener{passwords, {Port: certified, Named: true}}, []session{{0, "ann", "ann"}}},
		"two listeners on one port":          {6, append(realms, mixed), []session{{inner, "ann", "?unknown-listener::ann"}}},
		"a name like a realm's user":         {6, realms, []session{{outer, "local::ann", "?unknown-listener::local::ann"}}},
		"version 5 has no names":             {5, []Listener{passwords}, []session{{want: "?"}}},
		"the name of the session before": {6, []Listener{mixed}, []session{
			{inner, "ben", "ben"}, {inner, "ann", "?ann"}, {inner, "ann\x00\x13\xff", ""}, {inner, "ann", "?ann"},
		}},
		"the port of the session before": {6, realms, []session{
			{inner, "", "local::"}, {bits.ReverseBytes16(inner), "ann", "?unknown-listener::ann"}, {inner, "ben", "?unknown-listener::ben"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWriter(layout{version: c.version})
			for i, s := range c.sessions {
				w.record(clientRecord{id: strconv.Itoa(i), user: s.name, port: s.port, expiry: math.MaxUint32})
			}
			o := w.options(t)
			o.Listeners = c.listeners
			im := mustImport(t, o)
			for i, s := range c.sessions {
				stored := im.session(strconv.Itoa(i))
				if stored.AnyUser {
					stored.User = "?" + stored.User
				}
				st.Equal(t, "the user of session "+strconv.Itoa(i), stored.User, s.want)
			}
		})
	}
}
