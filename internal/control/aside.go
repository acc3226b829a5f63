package control

import (
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"
)

const (
	asidePage = 100
	// maxShown is how much of a payload a reply shows.
	maxShown = 1024
)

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

var errCursor = errors.New("cursor must be one from the last reply")

// numericCursor is 0 for the first page.
func (c call) numericCursor() (uint64, error) {
	if c.Cursor == "" {
		return 0, nil
	}
	at, err := strconv.ParseUint(c.Cursor, 10, 64)
	if err != nil {
		return 0, errCursor
	}
	return at, nil
}

func (s *Service) aside(c call) (Reply, error) {
	o, err := s.broker.Outlet(c.ID)
	if err != nil {
		return Reply{}, err
	}
	if valueOf(c.Discard) {
		count, err := o.DiscardAside()
		return Reply{Note: fmt.Sprintf("messages discarded: %d", count)}, err
	}
	seq, err := c.numericCursor()
	if err != nil {
		return Reply{}, err
	}
	refused, next, err := o.ListAside(seq, asidePage)
	reply := Reply{Aside: make([]AsideView, len(refused))}
	for i, r := range refused {
		reply.Aside[i] = AsideView{time.UnixMilli(r.At), r.Name, r.Cause, payloadView(r.Payload)}
	}
	if next != 0 {
		reply.Cursor = strconv.FormatUint(next, 10)
	}
	return reply, err
}

func (s *Service) resend(c call) (Reply, error) {
	o, err := s.broker.Outlet(c.ID)
	if err != nil {
		return Reply{}, err
	}
	count, err := o.Resend()
	return Reply{Note: fmt.Sprintf("messages queued again: %d", count)}, err
}
