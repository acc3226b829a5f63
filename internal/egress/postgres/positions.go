package postgres

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// This file makes delivery exactly once. Each message has a number in a series, which it keeps through a restart, a failover, a backup
// and a resend. The table vtmq_positions has the spans of numbers whose rows have been written, and changes in the same transaction as
// those rows. A series is random, and no two runs of a broker add to the same one. So a restored backup or a second broker
// never gives a new message a number that the database has seen. A message that was set aside leaves a gap, which its resend fills.

const (
	positionsName    = "vtmq_positions"
	positionsColumns = "(series bigint, first bigint NOT NULL, last bigint, written timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (series, last))"
)

// A span is the numbers from first to last, both included.
type span struct{ first, last uint64 }

// spans are in order and do not overlap, once they have been merged.
type spans []span

func (s spans) has(number uint64) bool {
	at, _ := slices.BinarySearchFunc(s, number, func(one span, n uint64) int { return cmp.Compare(one.last, n) })
	return at < len(s) && s[at].first <= number
}

// merged sorts the spans, and joins those that touch.
func (s spans) merged() (joined spans) {
	slices.SortFunc(s, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	for _, one := range s {
		if n := len(joined); n > 0 && one.first <= joined[n-1].last+1 {
			joined[n-1].last = max(joined[n-1].last, one.last)
		} else {
			joined = append(joined, one)
		}
	}
	return joined
}

func number(n uint64) []byte { return strconv.AppendUint(nil, n, 10) }

// takeSpans locks a series until the end of the transaction, and takes out its spans that touch some numbers. A second writer, such as
// a leader that has been replaced or a commit whose answer was lost, either has finished by then or must wait.
func (t table) takeSpans(batch *pgconn.Batch, series uint64, around span) {
	add(batch, "SELECT pg_advisory_xact_lock($1::bigint)", number(series))
	add(batch, "DELETE FROM "+t.positions+" WHERE series = $1 AND last >= $2::bigint - 1 AND first <= $3::bigint + 1 RETURNING first, last",
		number(series), number(around.first), number(around.last))
}

// readSpans reads the last result of takeSpans.
func readSpans(result *pgconn.Result) (found spans, _ error) {
	for _, row := range result.Rows {
		first, badFirst := strconv.ParseUint(string(row[0]), 10, 64)
		last, badLast := strconv.ParseUint(string(row[1]), 10, 64)
		if err := cmp.Or(badFirst, badLast); err != nil {
			return nil, fmt.Errorf("%s holds what vtmq has not written: %w", positionsName, err)
		}
		found = append(found, span{first, last})
	}
	return found.merged(), nil
}

func (t table) putSpans(batch *pgconn.Batch, series uint64, written spans) {
	var firsts, lasts []string
	for _, one := range written {
		firsts, lasts = append(firsts, string(number(one.first))), append(lasts, string(number(one.last)))
	}
	array := func(numbers []string) []byte { return []byte("{" + strings.Join(numbers, ",") + "}") }
	add(batch, "INSERT INTO "+t.positions+" (series, first, last) SELECT $1::bigint, * FROM unnest($2::bigint[], $3::bigint[])", number(series), array(firsts), array(lasts))
}
