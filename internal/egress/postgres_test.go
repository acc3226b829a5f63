//go:build unix

package egress

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/egresstest"
	"github.com/vtmq/vtmq/internal/egress/push"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/outlet"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func (r *fixture) tableRule(address, table, program string) *virtualtopic.Rule {
	spec := pushSpec("#", address, virtualtopic.PushOptions{Table: table})
	spec.Map = program
	return r.rule(spec)
}

// loseCommitAnswers relays to a database, and hangs up in place of the answer to every other commit of rows.
func loseCommitAnswers(t *testing.T, to string, lost *atomic.Int32) (address string) {
	var commits atomic.Int32
	return egresstest.Serve(t, func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", to)
		if err != nil {
			return
		}
		var back sync.WaitGroup
		var doomed atomic.Bool
		back.Go(func() {
			defer client.Close()
			for data := make([]byte, 64<<10); ; {
				n, err := server.Read(data)
				if err != nil {
					return
				} else if !doomed.Load() {
					_, _ = client.Write(data[:n])
				} else if bytes.Contains(data[:n], []byte("COMMIT")) {
					lost.Add(1)
					return
				}
			}
		})
		_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
			if bytes.Contains(data, []byte("unnest")) && commits.Add(1)%2 == 1 {
				doomed.Store(true)
			}
			return server.Write(data)
		}), client)
		server.Close()
		back.Wait()
	}, func() {})
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(data []byte) (int, error) { return w(data) }

func TestPostgres(t *testing.T) {
	t.Parallel()
	db := harness.StartPostgres(t)
	ca, caPEM, _ := harness.SignCertificate(t, nil, harness.AuthorityTemplate("ca"))
	_, cert, key := harness.SignCertificate(t, &ca, harness.HostTemplate("db", "127.0.0.1", time.Now().Add(time.Hour)))
	caFile := db.WriteFile("ca.pem", caPEM)
	db.WriteFile("data/server.crt", cert)
	db.WriteFile("data/server.key", key)
	db.Query("alter system set ssl = on")
	db.Kill()
	db.Start()
	want := func(t *testing.T, sql string, rows ...string) {
		t.Helper()
		harness.EqualSlices(t, sql, db.Query(sql), rows)
	}
	resend := func(t *testing.T, outbound outlet.OutboundRule) {
		t.Helper()
		_, err := outbound.Outlet.Resend(nil)
		st.Must(t, err)
	}

	t.Run("any payload fits the table that is made, and names stay names", func(t *testing.T) {
		r := newFixture(t)
		const evil = `x"); drop table y; --'`
		db.Query(`create table raw (time timestamptz, topic text, client text, payload bytea); create table words (like raw); alter table words alter payload type text`)
		made, raw, words := r.exit(r.tableRule(db.URL, evil, "")), r.exit(r.tableRule(db.URL, "public.raw", "")), r.exit(r.tableRule(db.URL, "words", ""))
		for _, outbound := range []outlet.OutboundRule{made, raw, words} {
			r.publish(outbound, evil, "a/é", `{"a":1}`, evil, "\xff\x00", "")
		}
		r.carry(made, raw, words)
		r.wantCounts(made, message.Counts{Delivered: 4})
		r.wantCounts(raw, message.Counts{Delivered: 4})
		r.wantCounts(words, message.Counts{Delivered: 3, SetAside: 1})
		const quoted = `"x""); drop table y; --'"`
		want(t, "select payload from "+quoted, `{"a": 1}`, strconv.Quote(evil), `{"base64": "/wA="}`, `""`)
		want(t, "select distinct extract(epoch from time)::bigint, topic, client from "+quoted, fmt.Sprint(arrivalTime.Unix(), "|a/é|", evil))
		want(t, "select payload from raw", fmt.Sprintf(`\x%x`, `{"a":1}`), fmt.Sprintf(`\x%x`, evil), `\xff00`, `\x`)
		want(t, "select payload from words", `{"a":1}`, evil, "")
	})

	t.Run("a bad row is set aside, and written once when it is resent", func(t *testing.T) {
		r := newFixture(t)
		db.Query(`create table readings (id serial, n int check (n <> 3), "Odd ""key" text default 'none', tags text[])`)
		outbound := r.exit(r.tableRule(db.URL, "readings", "."))
		r.publish(outbound, "c", "t", `{"n":1,"tags":["a","b"]}`, `{"n":"two"}`, `{"n":3}`, `{"n":4,"Odd \"key":"k"}`, `{"n":5,"extra":1}`, `[6]`, `{"n":7}`)
		r.carry(outbound)
		r.wantCounts(outbound, message.Counts{Delivered: 3, SetAside: 4})
		harness.Contains(t, "causes", r.causes(outbound), `invalid input syntax for type integer: "two"`, "violates check constraint", `column "extra" of relation "readings" does not exist`, "must be an object")
		want(t, `select n, "Odd ""key", tags from readings order by id`, "1|none|{a,b}", "4|k|", "7|none|")

		db.Query(`alter table readings add extra int, drop constraint readings_n_check`)
		resend(t, outbound)
		r.wantCounts(outbound, message.Counts{Delivered: 5, SetAside: 2})
		want(t, `select n from readings order by id`, "1", "4", "7", "3", "5")
	})

	t.Run("a whole number fits a column of integers with a zero fraction too", func(t *testing.T) {
		r := newFixture(t)
		db.Query(`create table speeds (id serial, rpm int, total bigint, exact numeric, note text)`)
		outbound := r.exit(r.tableRule(db.URL, "speeds", "."))
		r.publish(outbound, "c", "t", `{"rpm":1500.0,"total":-9007199254740993.00,"exact":1.0,"note":"<1.0>"}`, `{"rpm":1.50}`, `{}`, `{"rpm":100}`)
		r.carry(outbound)
		r.wantCounts(outbound, message.Counts{Delivered: 2, SetAside: 2})
		harness.Contains(t, "causes", r.causes(outbound), `integer: "1.50"`, "at least one key")
		want(t, `select rpm, total, exact, note from speeds order by id`, "1500|-9007199254740993|1.0|<1.0>", "100|||")
	})

	t.Run("a fault of the table holds the messages back", func(t *testing.T) {
		r := newFixture(t)
		outbound := r.exit(r.tableRule(db.URL, "later", "."))
		r.publish(outbound, "c", "t", `{"n":1}`)
		r.carry(outbound)
		r.wantTrouble(outbound, `the table "later" does not exist`)
		db.Query(`create table later (n int)`)
		r.wantCounts(outbound, message.Counts{Delivered: 1})
	})

	t.Run("a commit whose answer is lost is not repeated", func(t *testing.T) {
		r := newFixture(t)
		var lost atomic.Int32
		outbound := r.exit(r.tableRule(strings.Replace(db.URL, db.Address, loseCommitAnswers(t, db.Address, &lost), 1)+"?sslmode=disable", "lost", ""))
		defer r.carry()
		r.publish(outbound, "c", "t", numbers("", 1500)...)
		r.carry(outbound)
		r.wantCounts(outbound, message.Counts{Delivered: 1500})
		want(t, "select count(*), count(distinct payload) from lost", "1500|1500")
		harness.Equal(t, "an answer was lost", lost.Load() > 0, true)
	})

	t.Run("writers of the same messages write each once", func(t *testing.T) {
		r := newFixture(t)
		outbound := r.exit(r.tableRule(db.URL, "shared", ""))
		r.publish(outbound, "c", "t", numbers("", 300)...)
		items, err := outbound.Outlet.Read(t.Context(), 1)
		st.Must(t, err)
		var writers sync.WaitGroup
		for _, size := range []int{7, 10, 13} {
			writers.Go(func() {
				to := r.options.destinationOf(outbound.Rule)
				defer to.Close()
				var batch []*push.Message
				for i, item := range items {
					if batch = append(batch, &push.Message{Item: item}); len(batch) == size || i == len(items)-1 {
						if err := to.Send(t.Context(), batch); err != nil {
							t.Error(err)
						}
						batch = nil
					}
				}
			})
		}
		writers.Wait()
		want(t, "select count(*), count(distinct payload) from shared", fmt.Sprint(len(items), "|", len(items)))
		want(t, fmt.Sprint("select first, last from vtmq_positions where series = ", items[0].Arrival.Series), fmt.Sprint("1|", len(items)))
	})

	t.Run("a dry run says what is wrong, and leaves nothing", func(t *testing.T) {
		r := newFixture(t)
		db.Query(`create table probed (id serial, a int, b int not null); create role reader login password 'hush'`)
		reader := "postgres://reader:hush@" + db.Address + "/postgres"
		for _, c := range []struct{ url, table, program, sample, want string }{
			{db.URL, "unmade", "", "", ""},
			{db.URL, "probed", "{a, b: 1}", `{"a":1,"b":2}`, ""},
			{db.URL, "unmade", ".", "", "does not exist"},
			{db.URL, "probed", "", "", "needs time, topic"},
			{db.URL, "probed", ".x | {a, b, $client}", "", `column "client" of relation "probed" does not exist`},
			{db.URL, "probed", "{a}", "", `column "b" takes no null`},
			{db.URL, "probed", ".", `{"a":"x","b":1}`, "invalid input syntax"},
			{reader, "unmade", "", "", "permission denied"},
			{strings.Replace(reader, "hush", "hush2", 1), "probed", "", "", "password authentication failed for user (hidden)"},
			{db.URL + "?sslmode=verify-full", "unmade", "", "", "unknown authority"},
			{db.URL + "?sslmode=verify-full&sslrootcert=" + caFile, "unmade", "", "", ""},
		} {
			var samples [][]byte
			if c.sample != "" {
				samples = append(samples, []byte(c.sample))
			}
			got := strings.Join(r.Probe(r.tableRule(c.url, c.table, c.program), samples), "\n")
			if !strings.Contains(got, c.want) || (got == "") != (c.want == "") || strings.Contains(got, "hush") || strings.Contains(got, "reader") {
				t.Errorf("%+v gave %q", c, got)
			}
		}
		want(t, "select to_regclass('unmade'), is_called from probed_id_seq", "|f")
	})
}
