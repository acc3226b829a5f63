package replay

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// The answer to a Query ends once it has about maxAnswerBytes, or has taken maxAnswerTime.
	maxAnswerBytes = 1 << 20
	maxAnswerTime  = time.Second
)

// A Pick says which of a span's messages a Query is for.
type Pick string

// The picks.
const (
	Oldest Pick = "oldest"
	Newest Pick = "newest" // they come newest first
	Spread Pick = "spread" // the first of each of Limit equal parts of the span
)

// A Query asks for some of the recorded messages that a client may read.
type Query struct {
	Who    virtualtopic.Client
	Filter string
	virtualtopic.Span
	Pick  Pick
	Limit int
}

// A Message is a recorded one, under a name that the filter matches and in the shape of that.
type Message struct {
	message.Message
	Name      string
	Publisher virtualtopic.Client
	UnixMilli int64

	stamp int64
}

// An Answer is what a Query has found.
type Answer struct {
	Messages []Message
	// Rest is the part of the span that has yet to be read. It is zero if there is none.
	Rest virtualtopic.Span
	// LeftOut says why a message could not be given the shape of the filter's name. It is empty if all could.
	LeftOut string

	limit, maxBytes, bytes int
}

func (a *Answer) add(of *storage.Recorded, e *message.Envelope, m *message.Message) {
	publisher := virtualtopic.Client{ID: strings.Clone(of.Publisher.ID), User: strings.Clone(of.Publisher.User)}
	a.append(Message{m.Clone(), e.Name, publisher, of.UnixMilli(), of.Stamp})
}

func (a *Answer) append(m Message) {
	a.Messages, a.bytes = append(a.Messages, m), a.bytes+len(m.Name)+len(m.Publisher.ID)+m.Size()
}

func (a *Answer) isFull() bool { return len(a.Messages) >= a.limit || a.bytes >= a.maxBytes }

// A search is one Query under way. Its span is what it has yet to read.
type search struct {
	virtualtopic.Span
	reader   *reader
	deadline time.Time
}

// Find answers a query from what has been recorded before the call. It counts nothing.
func (all *Replays) Find(q Query) (Answer, error) {
	o := &all.o
	if err := o.Store.Wait(o.Store.Latest()); err != nil {
		return Answer{}, err
	}
	_, complete := o.Store.RecordingClock()
	s := search{reader: o.newReader(nil, q.Start, math.MaxInt64), deadline: time.Now().Add(maxAnswerTime)}
	s.reader.follow(q.Who, message.Subscription{Filter: q.Filter})
	if err := checkRecorded(s.reader.rules, q.Filter); err != nil {
		return Answer{}, err
	}
	oldest, newest := int64(math.MaxInt64), int64(0)
	for _, rule := range s.reader.rules {
		if recording := o.Router.Backlog(rule).Recording; recording != nil {
			if has := recording.Summary(); has.Messages > 0 {
				oldest, newest = min(oldest, has.Oldest), max(newest, has.Newest)
			}
		}
	}
	s.Span = virtualtopic.Span{Start: max(q.Start, oldest), End: min(q.End, newest+1, complete+1)}

	answer := Answer{limit: q.Limit, maxBytes: maxAnswerBytes}
	pick := map[Pick]func(*Answer) error{Oldest: s.pickOldest, Newest: s.pickNewest, Spread: s.pickSpread}[q.Pick]
	err := pick(&answer)
	if answer.LeftOut = s.reader.leftOut; s.Start < s.End {
		answer.Rest = s.Span
	}
	return answer, err
}

func (s *search) goesOn(into *Answer) bool {
	return s.Start < s.End && !into.isFull() && time.Now().Before(s.deadline)
}

// read fills an answer from the start of a span, and returns the stamp that it has come to.
func (s *search) read(span virtualtopic.Span, into *Answer) (next int64, err error) {
	s.reader.seek(span.Start)
	for s.reader.next() < span.End && err == nil && s.goesOn(into) {
		err = s.reader.read(span.End, into)
	}
	return s.reader.next(), err
}

func (s *search) pickOldest(into *Answer) (err error) {
	s.Start, err = s.read(s.Span, into)
	return err
}

func (s *search) pickSpread(into *Answer) (err error) {
	start, width := s.Start, (s.End-s.Start)/int64(into.limit)+1
	for err == nil && s.goesOn(into) {
		first := Answer{limit: 1, maxBytes: maxAnswerBytes}
		if s.Start, err = s.read(s.Span, &first); len(first.Messages) > 0 {
			into.append(first.Messages[0])
			s.Start = start + ((first.Messages[0].stamp-start)/width+1)*width
		}
	}
	return err
}

// pickNewest reads forwards, in windows that go backwards. They widen until one holds too much to keep in
// memory, and are then halved as often as that happens.
func (s *search) pickNewest(into *Answer) error {
	for width, growth := int64(time.Millisecond), int64(4); s.goesOn(into); {
		window := virtualtopic.Span{Start: s.End - min(width, s.End-s.Start), End: s.End}
		found := Answer{limit: 2 * into.limit, maxBytes: 2 * into.maxBytes}
		next, err := s.read(window, &found)
		if err != nil {
			return err
		} else if width = window.End - window.Start; next < window.End {
			width, growth = max(width/2, 1), 1
			continue
		}
		for _, m := range slices.Backward(found.Messages) {
			if into.isFull() && m.stamp < s.End { // all that a program has made of one message stays together
				return nil
			}
			into.append(m)
			s.End = m.stamp
		}
		s.End, width = window.Start, min(width, math.MaxInt64/4)*growth
	}
	return nil
}
