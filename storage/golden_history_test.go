package storage_test

import (
	"testing"
	"time"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

// formatTwoHistory holds the history and the users of old names. Like formatOne, never edit it.
var formatTwoHistory = map[string]string{
	// A change can be cut into parts anywhere.
	"y" + number(8) + number(0): `{"time":"2026-03-04T05:06:07Z","who":"ann","via":"http from ::1","command":"undo","summ`,
	"y" + number(8) + number(1): `ary":"s","removed":[{"number":5,"kind":"forward","owner":"operator","from":"a","to":["c"],"line":4}],` +
		`"added":[{"number":4,"kind":"forward","owner":"operator","from":"a","to":["b"],"line":4}],` +
		`"moved":[{"from":"a","to":"b","description":{"text":"t"}}],"undoes":7}`,
	"y" + number(9) + number(0): `{"time":"2026-03-04T05:06:07Z","described":{"topic":"b","before":{"text":"t"},"after":{"open":true}},"final":"f"}`,

	"u" + number(4) + unhex("0b203c464bb32a27e8621a5cfcfae0f86753a7d8881006de7d64090ad5785214"): `{"line":4,"client":"pump","at":"2026-03-04T05:06:07Z","names":["a"]}`,
}

func TestFormatTwoHistory(t *testing.T) {
	t.Parallel()
	r, f := newRig(t)
	st.Must(t, f.store.Plant(asRaw(formatTwoHistory)))
	r.Reopen()

	at, said := time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC), &storage.Description{Text: "t"}
	forward := func(number uint64, to string) []storage.NumberedSpec {
		return []storage.NumberedSpec{{Number: number, Spec: &virtualtopic.Spec{Kind: virtualtopic.Forward, Owner: virtualtopic.ByOperator, From: "a", To: []string{to}, Lineage: 4, Moved: []string{"*"}}}}
	}
	var got []storage.Change
	for _, c := range r.Snapshot.History {
		got = append(got, storage.Change{
			Number: c.Number, Time: c.Time, Who: c.Who, Via: c.Via, Command: c.Command, Summary: c.Summary,
			Removed: c.Removed, Added: c.Added, Described: c.Described, Moved: c.Moved, Undoes: c.Undoes, Irreversible: c.Irreversible,
		})
		r.DeleteChange(c)
	}
	st.Equal(t, "the history", got, []storage.Change{
		{
			Number: 8, Time: at, Who: "ann", Via: "http from ::1", Command: "undo", Summary: "s", Undoes: 7,
			Removed: forward(5, "c"), Added: forward(4, "b"), Moved: []storage.Moved{{From: "a", To: "b", Description: said}},
		},
		{Number: 9, Time: at, Described: &storage.Described{Topic: "b", Before: said, After: &storage.Description{Open: new(true)}}, Irreversible: "f"},
	})
	st.Equal(t, "old names", r.Snapshot.OldNames, []storage.OldName{{Lineage: 4, Client: "pump", At: at, Names: []string{"a"}}})

	r.DeleteOldName(r.Snapshot.OldNames[0])
	r.Commit()
	left, err := f.store.Dump("y", "u")
	st.Must(t, err)
	st.Equal(t, "records left", left, storage.Raw{})
}
