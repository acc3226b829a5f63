package control

import (
	"cmp"
	"strconv"
	"time"
	"unicode/utf8"
)

// maxShown is how much of a payload a reply shows.
const maxShown = 1024

// A PayloadView shows a payload, or the start of a long one.
type PayloadView struct {
	Size int `json:"size"`
	// Payload is set for text, and Base64 for anything else.
	Payload string `json:"payload,omitempty"`
	Base64  []byte `json:"payload_base64,omitempty"`
}

func payloadView(payload []byte) PayloadView {
	shown := payload[:min(len(payload), maxShown)]
	for cut := 0; cut < utf8.UTFMax-1 && len(shown) < len(payload) && !utf8.RuneStart(payload[len(shown)]); cut++ {
		shown = shown[:len(shown)-1]
	}
	if utf8.Valid(shown) {
		return PayloadView{Size: len(payload), Payload: string(shown)}
	}
	return PayloadView{Size: len(payload), Base64: shown}
}

// An AsideView is a message that a push or proxy has set aside.
type AsideView struct {
	Time  time.Time `json:"time"`
	Topic string    `json:"topic"`
	Cause string    `json:"cause"`
	PayloadView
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
		reply.Aside[i] = AsideView{time.UnixMilli(r.At), r.Name, r.Cause, payloadView(r.Payload)}
	}
	if next != 0 {
		reply.Cursor = strconv.FormatUint(next, 10)
	}
	return reply, err
}
