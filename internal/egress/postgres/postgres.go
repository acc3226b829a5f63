// Package postgres is the destination that writes each message of a push to a table, exactly once. positions.go says how.
//
// Values are always parameters, and identifiers are quoted. A connection keeps nothing between transactions, so it may go through a pooler.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vtmq/vtmq/internal/egress/push"
	"github.com/vtmq/vtmq/virtualtopic"
)

const batchSize = 1024

// A Database is a push.Destination.
type Database struct {
	rule  *virtualtopic.Rule
	table table
	conn  *pgconn.PgConn // nil until it is needed, and after a failure
}

// Check says why a new rule could never be written. It reads the files that the URL names.
func Check(rule *virtualtopic.Rule) error {
	if _, err := configOf(rule.URL); err != nil {
		return err
	}
	return checkTable(rule.PushOptions().Table)
}

// New returns the database of a rule.
func New(rule *virtualtopic.Rule) *Database {
	return &Database{rule: rule, table: tableOf(rule.PushOptions().Table)}
}

// BatchSize implements push.Destination.
func (d *Database) BatchSize() int { return batchSize }

// Close implements push.Destination. It rolls back an open transaction.
func (d *Database) Close() {
	if d.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = d.conn.Close(ctx) // the socket is closed in any case
		d.conn = nil
	}
}

func (d *Database) isMapped() bool { return d.rule.Map != "" }

func add(batch *pgconn.Batch, sql string, parameters ...[]byte) {
	batch.ExecParams(sql, parameters, nil, nil, nil)
}

// begin starts a transaction in which each statement sees all that was committed before it, and whose commit survives a crash whatever the server's
// default. The timeouts have the server free the locks of a broker that has frozen or been cut off.
func begin() *pgconn.Batch {
	batch := new(pgconn.Batch)
	add(batch, "BEGIN ISOLATION LEVEL READ COMMITTED")
	add(batch, `SELECT set_config('idle_in_transaction_session_timeout', '10s', true), set_config('statement_timeout', '30s', true),
		set_config('tcp_keepalives_idle', '5', true), set_config('tcp_keepalives_interval', '2', true), set_config('tcp_keepalives_count', '5', true),
		CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`)
	return batch
}

// open connects, and makes the missing tables in a transaction that it leaves open.
func (d *Database) open(ctx context.Context) (err error) {
	if d.conn, err = connect(ctx, d.rule); err != nil {
		return err
	}
	if err := d.conn.ExecBatch(ctx, begin()).Close(); err != nil {
		return err
	}
	return d.table.create(ctx, d.conn, d.isMapped())
}

// Send writes the first messages that are of one series, in one transaction.
func (d *Database) Send(ctx context.Context, batch []*push.Message) (err error) {
	if d.conn == nil {
		if err = d.open(ctx); err == nil {
			err = d.conn.Exec(ctx, "COMMIT").Close()
		}
	}
	if err == nil {
		if end := slices.IndexFunc(batch, func(m *push.Message) bool { return m.Arrival.Series != batch[0].Arrival.Series }); end > 0 {
			batch = batch[:end]
		}
		err = d.write(ctx, batch)
	}
	_, isRefusal := errors.AsType[*push.Refusal](err)
	if err != nil && (!isRefusal || d.conn.Exec(ctx, "ROLLBACK").Close() != nil) {
		d.Close()
	}
	return err
}

func (d *Database) write(ctx context.Context, batch []*push.Message) error {
	series, numbers := batch[0].Arrival.Series, make(spans, len(batch))
	for i, m := range batch {
		numbers[i] = span{m.Arrival.Number, m.Arrival.Number}
	}
	numbers = numbers.merged()
	questions := begin()
	d.table.takeSpans(questions, series, span{numbers[0].first, numbers[len(numbers)-1].last})
	d.table.askColumns(questions)
	answers, err := d.conn.ExecBatch(ctx, questions).ReadAll()
	if err != nil {
		return err
	}
	written, err := readSpans(answers[len(answers)-2])
	if err != nil {
		return err
	}
	all := readColumns(answers[len(answers)-1])
	if err := d.checkPlainColumns(all); err != nil {
		return err
	}

	var rows []row
	var taken []*push.Message
	var added spans
	for _, m := range batch {
		// The clearing of a retained value passes a map unchanged, and has no row.
		if clears := d.isMapped() && m.Retain && len(m.Payload) == 0; !clears && !written.has(m.Arrival.Number) {
			r, err := d.rowOf(m, all)
			if err != nil {
				m.Refuse(&push.Refusal{Cause: "the row does not fit the table", Detail: err.Error()})
				continue
			}
			rows = append(rows, r)
		}
		taken, added = append(taken, m), append(added, span{m.Arrival.Number, m.Arrival.Number})
	}
	writes := new(pgconn.Batch)
	eachRun(rows, func(keys []string, array []byte) { add(writes, d.table.insert(all, keys), array) })
	d.table.putSpans(writes, series, append(written, added...).merged())
	add(writes, "COMMIT")
	if err := d.conn.ExecBatch(ctx, writes).Close(); err != nil {
		return blame(err)
	}
	for _, m := range taken {
		m.Delivered()
	}
	return nil
}

// checkPlainColumns finds the fault of a table that no message of a push with no map would fit.
func (d *Database) checkPlainColumns(all columns) error {
	if err := d.table.lacks(all, plainKeys); err != nil && !d.isMapped() {
		return fmt.Errorf("%w; with no map, a table needs time, topic, client and payload", err)
	}
	return nil
}

func (d *Database) rowOf(m *push.Message, all columns) (row, error) {
	if d.isMapped() {
		return d.table.mappedRow(m.Payload, all)
	}
	return plainRow(m, all)
}

// rowFaults begin the SQLSTATE codes that a row's values can cause: a bad value, a constraint, a trigger, a view's check, a limit, and a
// value for a generated column. Any other, such as a missing right or a full disk, would meet the next row too.
var rowFaults = []string{"22", "23", "27", "P0", "44", "54", "428C9"}

// blame turns an error that a row has caused into a refusal.
func blame(err error) error {
	refused, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || !slices.ContainsFunc(rowFaults, func(start string) bool { return strings.HasPrefix(refused.Code, start) }) {
		return err
	}
	return &push.Refusal{Cause: "SQLSTATE " + refused.Code, Detail: strings.TrimSuffix(refused.Message+"; "+refused.Detail, "; ")}
}
