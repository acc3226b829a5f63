package control

import (
	"cmp"
	"strconv"
	"time"

	"github.com/vtmq/vtmq/internal/broker/inspect"
	"github.com/vtmq/vtmq/internal/message"
)

// An AsideView is a message that a rule has set aside. It has no payload if the caller may not read its topic.
type AsideView struct {
	Time  time.Time `json:"time"`
	Topic string    `json:"topic"`
	Cause string    `json:"cause"`
	message.PayloadView
}

func (s *Service) aside(l listing) (Reply, error) {
	if valueOf(l.Discard) > 0 {
		return s.resend(l.call)
	}
	seq, badCursor := l.numericCursor()
	o, err := s.broker.Admin.Outlet(l.ID)
	if err = cmp.Or(err, badCursor); err != nil {
		return Reply{}, err
	}
	refused, next, err := o.ListAside(seq, l.limit)
	reply := Reply{Aside: make([]AsideView, len(refused)), Total: new(int(o.Counts().SetAside))}
	for i, r := range refused {
		reply.Aside[i] = AsideView{time.UnixMilli(r.At), r.Name, r.Cause, message.ViewPayload(r.Payload)}
		if !s.broker.Inspect.MayReadPayloads(l.caller.Client, r.Name, l.ID) {
			reply.Aside[i].Cause, reply.Aside[i].PayloadView = inspect.Withheld, message.PayloadView{Size: len(r.Payload)}
		}
	}
	if next != 0 {
		reply.Cursor = strconv.FormatUint(next, 10)
	}
	return reply, err
}
