package control

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/vtmq/vtmq/internal/broker/replay"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/virtualtopic"
)

// ReplayCommand is the command whose pages the CLI prints as JSON lines.
const ReplayCommand = "replay"

var recordCommands = append(asChanges([]*Command{{
	Name: "record", Makes: virtualtopic.Record, run: (*Service).setRecord,
	Summary: "Keep a topic's messages on disk, to be replayed later",
	Help: "Any client can then subscribe to $replay/<start>/<filter>, and 'vtmq replay' prints them.\n" +
		"Making the rule again keeps its messages, and a limit that is left out stays as it was.",
	Example: "vtmq record 'plant/#' --keep 7d --max-size 2GB",
	Fields: []Field{
		{Name: "topic", Help: "filter for the topics", Required: true, Positional: true},
		{Name: "keep", Help: "how long a message is kept, such as 90m or 7d (default " + virtualtopic.DefaultKeep + ")", Payload: true},
		{Name: "max_size", Help: "past this size, such as 2GB, the oldest messages are deleted; 0 is no limit", Number: true},
		whenField,
	},
}}), &Command{
	Name: ReplayCommand, run: paged(defaultPage, (*Service).replay),
	Summary: "Print recorded messages, one JSON object on each line",
	Help:    "A payload that is not text is in payload_base64.",
	Example: "vtmq replay 'plant/+/temp' --since 2h\nvtmq replay 'plant/#' --pick newest --limit 10",
	Fields: []Field{
		{Name: "filter", Help: "the topics, under any of their names", Required: true, Positional: true},
		{Name: "since", Help: "a duration ago, such as 2h, or an RFC 3339 time (default all)", Payload: true},
		{Name: "until", Help: "likewise, where to stop (default now)", Payload: true},
		{Name: "pick", Help: "oldest first (the default), newest first, or spread: the first of each of limit equal parts of the time"},
		limitField, cursorField, tenantField,
	},
})

// retention lays the limits that a request gives over others.
func (r *Request) retention(under virtualtopic.Retention) *virtualtopic.Retention {
	return &virtualtopic.Retention{Keep: cmp.Or(cmp.Or(r.Keep...), under.Keep), MaxSize: given(r.MaxSize, under.MaxSize)}
}

// setRecord changes only the limits that are given, since the default could delete most of a recording.
func (s *Service) setRecord(c call) (Reply, error) {
	spec := c.command.Spec(&c.Request, virtualtopic.ByOperator)
	if old := s.broker.Inspect.InPlaceOf(spec); old != nil {
		spec.Retention = c.retention(*old.Retention)
	}
	return s.make(c, spec)
}

// A RecordedView is a recorded message. It has Payload if that is text, and otherwise Base64.
type RecordedView struct {
	Time           string      `json:"time"`
	Topic          string      `json:"topic"`
	Client         string      `json:"client,omitempty"`
	QoS            message.QoS `json:"qos"`
	Retain         bool        `json:"retain,omitempty"`
	ContentType    string      `json:"content_type,omitempty"`
	UserProperties [][2]string `json:"user_properties,omitempty"`
	Payload        *string     `json:"payload,omitempty"`
	Base64         []byte      `json:"payload_base64,omitempty"`
}

func recordedView(m *replay.Message) RecordedView {
	properties := wire.ReadPassThrough(m.Properties)
	view := RecordedView{
		Time: replay.FormatTime(m.UnixMilli), Topic: m.Name, Client: m.Publisher.ID, QoS: m.QoS, Retain: m.Retain, ContentType: properties.ContentType,
	}
	for _, p := range properties.User {
		view.UserProperties = append(view.UserProperties, [2]string{p.Key, p.Value})
	}
	// JSON leaves the control characters above ASCII as they are, and a terminal could obey them.
	isUnprintable := func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\n\r", r) }
	if text := string(m.Payload); utf8.ValidString(text) && !strings.ContainsFunc(text, isUnprintable) {
		view.Payload = &text
	} else {
		view.Base64 = m.Payload
	}
	return view
}

// spanCursor holds what is left of a span, so that durations do not move from page to page.
const spanCursor = "%d-%d"

func (s *Service) replay(l listing) (Reply, error) {
	span, err := virtualtopic.ParseSpan(cmp.Or(l.Since, virtualtopic.Everything), l.Until, time.Now())
	if l.Cursor != "" {
		if _, badCursor := fmt.Sscanf(l.Cursor, spanCursor, &span.Start, &span.End); badCursor != nil {
			return Reply{}, errCursor
		}
	}
	if err = cmp.Or(checkFilter("filter", l.Filter), checkAmong("pick", l.Pick, replay.Oldest, replay.Newest, replay.Spread), err); err != nil {
		return Reply{}, err
	}
	found, err := s.broker.Replays.Find(replay.Query{Who: l.caller.Client, Filter: l.Filter, Span: span, Pick: cmp.Or(replay.Pick(l.Pick), replay.Oldest), Limit: l.limit})
	reply := Reply{Recorded: make([]RecordedView, len(found.Messages))}
	for i := range found.Messages {
		reply.Recorded[i] = recordedView(&found.Messages[i])
	}
	if found.LeftOut != "" {
		reply.Note = "some messages are left out, and can be replayed under the name that they arrived on: " + found.LeftOut
	}
	if found.Rest.End != 0 {
		reply.Cursor = fmt.Sprintf(spanCursor, found.Rest.Start, found.Rest.End)
	}
	return reply, err
}
