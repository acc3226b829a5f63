package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// maxIdentifier is where PostgreSQL would cut a name off.
	maxIdentifier = 63
	plainColumns  = `(time timestamptz NOT NULL, topic text NOT NULL, client text NOT NULL, payload jsonb)`
	// creationLock is the advisory lock under which tables are made. No series has this number, as it is negative.
	creationLock = "-1987341681"
)

// A table has the quoted names of a push's table, and of the table of positions in the same schema.
type table struct{ name, positions string }

func quote(identifier string) string { return `"` + strings.ReplaceAll(identifier, `"`, `""`) + `"` }

func checkTable(name string) error {
	parts := strings.Split(name, ".")
	switch {
	case len(parts) > 2 || slices.ContainsFunc(parts, func(part string) bool {
		return part == "" || len(part) > maxIdentifier || strings.Contains(part, "\x00")
	}):
		return fmt.Errorf("table must be a name or schema.name, each of at most %d bytes", maxIdentifier)
	case strings.ContainsAny(name, "{}"):
		return errors.New("table takes no placeholder; make a push for each table, or have map put the level in a column")
	case parts[len(parts)-1] == positionsName:
		return errors.New("vtmq keeps its positions in " + positionsName + "; name another table")
	}
	return nil
}

func tableOf(name string) table {
	if schema, own, ok := strings.Cut(name, "."); ok {
		return table{quote(schema) + "." + quote(own), quote(schema) + "." + positionsName}
	}
	return table{quote(name), positionsName}
}

// create makes the tables that are missing, in the open transaction. It asks first, since even IF NOT EXISTS needs the right to create.
func (t table) create(ctx context.Context, conn *pgconn.PgConn, isMapped bool) error {
	batch := new(pgconn.Batch)
	add(batch, "SELECT pg_advisory_xact_lock("+creationLock+")")
	add(batch, "SELECT to_regclass($1), to_regclass($2)", []byte(t.name), []byte(t.positions))
	results, err := conn.ExecBatch(ctx, batch).ReadAll()
	if err != nil {
		return err
	}
	found := results[1].Rows[0]
	if found[0] == nil && isMapped {
		return fmt.Errorf("the table %s does not exist; with a map, make it yourself, with a column for each key", t.name)
	}
	for i, definition := range []string{t.name + " " + plainColumns, t.positions + " " + positionsColumns} {
		if found[i] != nil {
			continue
		}
		if err := conn.Exec(ctx, "CREATE TABLE IF NOT EXISTS "+definition).Close(); err != nil {
			return fmt.Errorf("%w, in CREATE TABLE %s", err, definition)
		}
	}
	return nil
}

// A column is as the catalogue has it.
type column struct {
	// typeName is ready for a statement.
	typeName string
	// required is set if it takes no null, and has no default.
	required bool
}

func (c column) isInteger() bool {
	return c.typeName == "smallint" || c.typeName == "integer" || c.typeName == "bigint"
}

// columns are a table's, by name.
type columns map[string]column

// askColumns is part of every transaction, so a table can be altered while it is written to.
func (t table) askColumns(batch *pgconn.Batch) {
	add(batch, `SELECT attname, format_type(atttypid, atttypmod), attnotnull AND NOT atthasdef AND attidentity = ''
		FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped`, []byte(t.name))
}

func readColumns(result *pgconn.Result) columns {
	all := make(columns, len(result.Rows))
	for _, row := range result.Rows {
		all[string(row[0])] = column{typeName: string(row[1]), required: string(row[2]) == "t"}
	}
	return all
}

// lacks says which of some keys is no column, as PostgreSQL would. It keeps a key that is too long from being cut to fit another.
func (t table) lacks(all columns, keys []string) error {
	for _, key := range keys {
		if _, exists := all[key]; !exists {
			return fmt.Errorf("column %.100q of relation %s does not exist", key, t.name)
		}
	}
	return nil
}

// source is a query for the rows in $1, which is a JSON array of objects with these keys.
func (all columns) source(keys []string) string {
	typed := make([]string, len(keys))
	for i, key := range keys {
		typed[i] = quote(key) + " " + all[key].typeName
	}
	return "SELECT * FROM json_to_recordset($1::json) AS r(" + strings.Join(typed, ", ") + ")"
}

// insert leaves the other columns to their defaults.
func (t table) insert(all columns, keys []string) string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = quote(key)
	}
	return "INSERT INTO " + t.name + " (" + strings.Join(names, ", ") + ") " + all.source(keys)
}
