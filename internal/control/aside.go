package control

import (
	"cmp"
	"strconv"
	"time"

	"github.com/vtmq/vtmq/internal/broker/inspect"
)

// An AsideView is a message that a push or proxy has set aside.
type AsideView struct {
	Time  time.Time `json:"time"`
	Topic string    `json:"topic"`
	Cause string    `json:"cause"`
	inspect.PayloadView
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
		reply.Aside[i] = AsideView{time.UnixMilli(r.At), r.Name, r.Cause, inspect.ViewPayload(r.Payload)}
	}
	if next != 0 {
		reply.Cursor = strconv.FormatUint(next, 10)
	}
	return reply, err
}
