package control

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/broker/inspect"
	"github.com/vtmq/vtmq/internal/history"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A ChangeView is an entry of the history. Its lists are cut off at 100, and the counts are of all.
type ChangeView struct {
	Change       uint64      `json:"change"`
	Time         time.Time   `json:"time"`
	Who          string      `json:"who"`
	Via          string      `json:"via"`
	Command      string      `json:"command"`
	Summary      string      `json:"summary"`
	Added        []string    `json:"added,omitempty"`
	Removed      []string    `json:"removed,omitempty"`
	AddedCount   int         `json:"added_count,omitempty"`
	RemovedCount int         `json:"removed_count,omitempty"`
	Edits        []FieldEdit `json:"edits,omitempty"`
	EditCount    int         `json:"edit_count,omitempty"`
	Undoes       uint64      `json:"undoes,omitempty"`
	UndoneBy     uint64      `json:"undone_by,omitempty"`
	// Undoable does not consider whether later changes prevent the undo.
	Undoable bool `json:"undoable"`
}

// A FieldEdit is a field of a rule, topic or user that a change gave another value. A value is empty if the field was not set.
type FieldEdit struct {
	Of     string `json:"of"`
	Field  string `json:"field"`
	Before string `json:"before"`
	After  string `json:"after"`
}

func (s *Service) history(l listing) (Reply, error) {
	before, err := l.numericCursor()
	revision, search := s.broker.Admin.Revision(), l.search()
	entries := slices.DeleteFunc(s.broker.Admin.History().Entries(), func(e history.Entry) bool { return !findsChange(search, e) })
	found := page.Of(entries, l.limit,
		func(e history.Entry) bool { return before == 0 || e.Number < before },
		func(a, b history.Entry) int { return cmp.Compare(b.Number, a.Number) })
	reply := replyWith(found, func(last history.Entry) string { return fmt.Sprint(last.Number) })
	reply.History = page.Map(found, func(e history.Entry) ChangeView { return s.changeView(l.caller.Client, e) }).Items
	reply.Revision = &revision
	return reply, err
}

func (s *Service) changeView(reader virtualtopic.Client, e history.Entry) ChangeView {
	texts := func(specs []storage.NumberedSpec) (texts []string) {
		for _, spec := range specs[:min(len(specs), shortPage)] {
			texts = append(texts, history.TextWithClients(spec))
		}
		return texts
	}
	edits := slices.Concat(ruleEdits(e.Change), userEdits(e.Users))
	if d := e.Described; d != nil {
		edits = append(edits, descriptionEdits(d, s.broker.Inspect.MayReadPayloads(reader, d.Topic, ""))...)
	}
	return ChangeView{
		Change: e.Number, Time: e.Time, Who: e.Who, Via: e.Via, Command: e.Command, Summary: e.Summary,
		Added: texts(e.Added), Removed: texts(e.Removed), AddedCount: len(e.Added), RemovedCount: len(e.Removed),
		Edits: edits[:min(len(edits), shortPage)], EditCount: len(edits),
		Undoes: e.Undoes, UndoneBy: e.UndoneBy, Undoable: e.Irreversible == "" && e.UndoneBy == 0,
	}
}

// ruleEdits compares each of the first new rules with the one that it took the place of.
func ruleEdits(c *storage.Change) (edits []FieldEdit) {
	removed := map[uint64]storage.NumberedSpec{}
	for _, spec := range c.Removed {
		removed[spec.Lineage] = spec
	}
	for _, after := range c.Added[:min(len(c.Added), shortPage)] {
		before, found := removed[after.Lineage]
		if len(c.Added) == 1 && len(c.Removed) == 1 {
			before, found = c.Removed[0], c.Removed[0].Kind == after.Kind
		}
		if !found {
			continue
		}
		// Views hold no secret.
		was, is := specView(&virtualtopic.Rule{Spec: *before.Spec, Number: after.Number}), specView(&virtualtopic.Rule{Spec: *after.Spec, Number: after.Number})
		edits = append(edits, fieldEdits(is.ID, was, is)...)
		if was.Signed && is.Signed && before.Secret != after.Secret {
			edits = append(edits, secretEdit(is.ID, "secret"))
		}
		if was.URL == is.URL && before.URL != after.URL {
			edits = append(edits, secretEdit(is.ID, "url"))
		}
	}
	return edits
}

func userEdits(changes []storage.UserChange) (edits []FieldEdit) {
	for _, c := range changes[:min(len(changes), shortPage)] {
		if c.Before == nil || c.After == nil {
			continue
		}
		was, is := *c.Before, *c.After
		if was.Hash != is.Hash {
			edits = append(edits, secretEdit(is.Name, "password"))
		}
		was.Hash, is.Hash = "", ""
		edits = append(edits, fieldEdits(is.Name, was, is)...)
	}
	return edits
}

// descriptionEdits shows the values only to one who may read the topic, since its examples are messages.
func descriptionEdits(d *storage.Described, mayRead bool) []FieldEdit {
	edits := fieldEdits(d.Topic, d.Before, d.After)
	for i := range edits {
		if edits[i].Field == "text" {
			edits[i].Field = "description"
		}
		if !mayRead {
			edits[i].Before, edits[i].After = "", inspect.Withheld
		}
	}
	return edits
}

func secretEdit(of, field string) FieldEdit {
	return FieldEdit{of, field, virtualtopic.Hidden, "(another, also hidden)"}
}

// fieldEdits lists the members in which the JSON objects of two values differ.
func fieldEdits[T RuleView | storage.User | *storage.Description](of string, before, after T) (edits []FieldEdit) {
	was, is := memberTexts(before), memberTexts(after)
	fields := slices.Concat(slices.Collect(maps.Keys(was)), slices.Collect(maps.Keys(is)))
	slices.Sort(fields)
	for _, field := range slices.Compact(fields) {
		if was[field] != is[field] {
			edits = append(edits, FieldEdit{of, field, fromDifference(was[field], is[field]), fromDifference(is[field], was[field])})
		}
	}
	return edits
}

// memberTexts has each string as it is, and any other value as JSON.
func memberTexts[T any](value T) map[string]string {
	object, _ := json.Marshal(value) // it has only texts and numbers
	var members map[string]json.RawMessage
	_ = json.Unmarshal(object, &members) // it has just been encoded
	texts := map[string]string{}
	for name, member := range members {
		text := string(member)
		_ = json.Unmarshal(member, &text) // it leaves text alone unless the value is a string
		texts[name] = text
	}
	return texts
}

// fromDifference shortens a long text so that the first place in which it differs from another still shows.
func fromDifference(text, other string) string {
	const lead = 60
	own, theirs, same := []rune(text), []rune(other), 0
	for same < min(len(own), len(theirs)) && own[same] == theirs[same] {
		same++
	}
	if same > 2*lead {
		text = "..." + string(own[same-lead:])
	}
	return message.Clip(text)
}
