//go:build unix

package integration

import (
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestAPushToPostgresThroughEditsUndoAndARestore(t *testing.T) {
	t.Parallel()
	db := h.StartPostgres(t)
	b := h.Start(t, h.Options{
		Files: map[string]string{"pgpass": "*:*:*:*:" + h.PostgresPassword},
		Env:   []string{"PGPASSWORD=" + h.PostgresPassword, "PGPASSFILE=pgpass", "PGSSLMODE=verify-full", "PGOPTIONS=-c default_transaction_read_only=on"},
	})
	w, c := outboundWatcher{t, b}, b.Connect(h.Login{ID: "press"})
	db.Query("create table readings (id serial, machine text, n int constraint small check (n < 100))")
	wantRows := func(want ...string) {
		t.Helper()
		h.EqualSlices(t, "rows", db.Query("select n from readings order by id"), want)
	}
	push := func(url string, more ...string) []string {
		return append([]string{"push", "plant/{machine}", url, "--table", "readings", "--map", "{$machine, n: .}"}, more...)
	}

	c.Retain("plant/a", "warm")
	shown := b.MustCLI("push", "plant/#", db.URL, "--table", "readings", "--map", "{celsius: .}", "--dry-run") + b.MustCLI(push(db.URL, "--dry-run")...) +
		b.MustCLI(push("postgres://vtmq@"+db.Address+"/postgres", "--dry-run")...)
	h.Contains(t, "dry runs", shown, `column "celsius" of relation "readings" does not exist`, `invalid input syntax for type integer: "warm"`, "password authentication failed")

	// A push with no name and a wrong URL is mended as it is listed, with its login hidden.
	wrong := w.make(push(db.URL + "x")...)
	c.Pub("plant/a", "1")
	c.Pub("plant/a", "200")
	w.trouble(wrong, `database "postgresx" does not exist`)
	h.Contains(t, "another host", b.CLI(push("postgres://(hidden)@127.0.0.1:1/postgres", "--replaces", wrong)...).Stderr, "put the real one")
	b.MustCLI("backup", "early.backup")
	id := w.make(push("postgres://(hidden)@"+db.Address+"/postgres", "--replaces", wrong)...)
	w.counts(id, outboundCounts{Delivered: 1, SetAside: 1})
	h.Contains(t, "aside", b.MustCLI("aside", id), `violates check constraint "small"`)
	b.MustCLI("undo")
	c.Pub("plant/a", "2")
	w.counts(wrong, outboundCounts{Delivered: 1, Waiting: 1, SetAside: 1})
	h.Equal(t, "rules after the undo", len(w.list()), 1)
	id = w.make(push(db.URL, "--replaces", wrong)...)
	w.counts(id, outboundCounts{Delivered: 2, SetAside: 1})
	db.Query("alter table readings drop constraint small")
	b.MustCLI("backup", "late.backup")
	b.MustCLI("resend", id)
	w.counts(id, outboundCounts{Delivered: 3})
	b.MustCLI("remove", id)
	b.MustCLI("undo")
	c.Pub("plant/a", "3")
	w.counts(id, outboundCounts{Delivered: 1})
	wantRows("1", "2", "200", "3")

	// Each backup becomes a second broker with the same identity, whose positions are behind the database's.
	restore := func(file string) outboundWatcher {
		clone := h.Prepare(t, h.Options{})
		clone.MustCLI("restore", b.Path(file))
		clone.Start()
		return outboundWatcher{t, clone}
	}
	early, late := restore("early.backup"), restore("late.backup")
	early.b.Connect(h.Login{}).Pub("plant/a", "4")
	early.counts(early.make(push(db.URL, "--replaces", wrong)...), outboundCounts{Delivered: 3})
	late.b.MustCLI("resend", id)
	late.b.Connect(h.Login{}).Pub("plant/a", "5")
	late.counts(id, outboundCounts{Delivered: 4})
	c.Pub("plant/a", "6")
	w.counts(id, outboundCounts{Delivered: 2})
	wantRows("1", "2", "200", "3", "4", "5", "6")

	shown += b.MustCLI("rules") + b.MustCLI("rules", "--yaml") + b.MustCLI("history", "--json") + b.MustCLI("explain", "plant/a", "--json") + b.Log()
	if strings.Contains(shown, h.PostgresPassword) || strings.Contains(shown, "vtmq:") || strings.Contains(b.Log(), "Failing row") {
		t.Errorf("a login is shown, or a payload logged, in:\n%s", shown)
	}
}
