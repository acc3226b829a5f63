package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vtmq/vtmq/internal/mapping"
)

// Probe works in a transaction that is never committed. It inserts nothing, so it fires no trigger and uses up no serial number.
func (d *Database) Probe(ctx context.Context, samples [][]byte) (problems []error) {
	defer d.Close()
	if err := d.open(ctx); err != nil {
		return []error{err}
	}
	questions := new(pgconn.Batch)
	add(questions, "EXPLAIN DELETE FROM "+d.table.positions+" RETURNING first, last")
	add(questions, "EXPLAIN INSERT INTO "+d.table.positions+" DEFAULT VALUES")
	d.table.askColumns(questions)
	add(questions, "SAVEPOINT probe")
	answers, err := d.conn.ExecBatch(ctx, questions).ReadAll()
	if err != nil {
		return []error{err}
	}
	all := readColumns(answers[2])
	if err := d.checkPlainColumns(all); err != nil {
		return []error{err}
	} else if !d.isMapped() {
		return append(all.unfilled(plainKeys), d.try(ctx, all, row{keys: plainKeys})...)
	}

	spelled := mapping.ResultKeys(d.rule.Map)
	for _, key := range spelled {
		if err := d.table.lacks(all, []string{key}); err != nil {
			problems = append(problems, err)
		}
	}
	if len(spelled) > 0 && len(problems) == 0 {
		slices.Sort(spelled)
		problems = append(all.unfilled(spelled), d.try(ctx, all, row{keys: slices.Compact(spelled)})...)
	}
	for _, sample := range samples {
		if r, err := d.table.mappedRow(sample, all); err != nil {
			problems = append(problems, err)
		} else {
			problems = slices.Concat(problems, all.unfilled(r.keys), d.try(ctx, all, r))
		}
	}
	return problems
}

// unfilled names the columns that need a value, and get none from a row with these keys.
func (all columns) unfilled(keys []string) (problems []error) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if all[name].required && !slices.Contains(keys, name) {
			problems = append(problems, fmt.Errorf("column %q takes no null and has no default, and the row has no such key", name))
		}
	}
	return problems
}

// try has the server check the right to insert a row, and the types of its values if it has any.
func (d *Database) try(ctx context.Context, all columns, r row) []error {
	batch, array := new(pgconn.Batch), slices.Concat([]byte("["), r.object, []byte("]"))
	add(batch, "ROLLBACK TO probe")
	add(batch, "EXPLAIN "+d.table.insert(all, r.keys), array)
	add(batch, all.source(r.keys), array)
	if err := d.conn.ExecBatch(ctx, batch).Close(); err != nil {
		return []error{err}
	}
	return nil
}
