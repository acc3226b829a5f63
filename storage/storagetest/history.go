package storagetest

import (
	"strings"
	"testing"

	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

func historySurvives(t *testing.T, r *Fixture) {
	push := storage.NumberedSpec{Number: 4, Spec: &virtualtopic.Spec{Kind: virtualtopic.Push, Topic: "车间/#", URL: "https://hooks.example/", Secret: "s", Lineage: 2}}
	said := &storage.Description{Text: "text", Open: new(true)}
	small := &storage.Change{
		Number: 255, Time: someTime, Who: "ann", Via: "http", Command: "undo", Summary: "s", Undoes: 3, Irreversible: "f",
		Added: []storage.NumberedSpec{push}, Described: &storage.Described{Topic: "t", After: said}, Moved: []storage.Moved{{From: "a", To: "b", Description: said}},
	}
	// It is larger than the largest message, and than one value of a store.
	large := &storage.Change{Number: 256, Time: someTime}
	for push.Topic = strings.Repeat("车", 10_000); len(large.Removed) < 80; push.Number++ {
		large.Removed = append(large.Removed, push)
	}
	first, last := &storage.Change{Number: 254, Time: someTime}, &storage.Change{Number: 257, Time: someTime}
	for _, change := range []*storage.Change{first, small, large, last} {
		r.SaveChange(change)
	}
	r.DeleteChange(first)

	r.Reopen()
	Equal(t, "the history", r.Snapshot.History, []*storage.Change{small, large, last})
	r.DeleteChange(r.Snapshot.History[0])
	r.DeleteChange(r.Snapshot.History[1])
	r.Reopen()
	Equal(t, "what is left", r.Snapshot.History, []*storage.Change{last})
	r.AwaitEmpty()
}

func oldNamesSurvive(t *testing.T, r *Fixture) {
	id := strings.Repeat("d", 65_535)
	use, otherLine := storage.OldName{Lineage: 1, Client: id, At: someTime, Names: []string{"a", "车间"}}, storage.OldName{Lineage: 2, Client: id, At: someTime}
	r.SaveOldName(storage.OldName{Lineage: 1, Client: id})
	r.SaveOldName(storage.OldName{Lineage: 1, Client: "moved"})
	r.Commit()
	r.SaveOldName(use)
	r.SaveOldName(otherLine)
	r.DeleteOldName(storage.OldName{Lineage: 1, Client: "moved"})
	wide := storage.WideFilter{Client: virtualtopic.Client{ID: id, User: "u"}, Filter: "zb/#", At: someTime, Changes: []uint64{4, 9}, Since: 2}
	narrowed := storage.WideFilter{Client: wide.Client, Filter: "#"}
	r.SaveWideFilter(wide)
	r.SaveWideFilter(narrowed)
	r.DeleteWideFilter(narrowed)

	r.Reopen()
	Equal(t, "wide filters", r.Snapshot.WideFilters, []storage.WideFilter{wide})
	Equal(t, "old names", r.Snapshot.OldNames, []storage.OldName{use, otherLine})
}
