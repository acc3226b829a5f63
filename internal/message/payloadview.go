package message

import (
	"bytes"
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

// ViewPayload does not cut text inside a character.
func ViewPayload(payload []byte) PayloadView {
	shown := payload[:min(len(payload), maxShown)]
	for cut := 0; cut < utf8.UTFMax-1 && len(shown) < len(payload) && !utf8.RuneStart(payload[len(shown)]); cut++ {
		shown = shown[:len(shown)-1]
	}
	if utf8.Valid(shown) {
		return PayloadView{Size: len(payload), Payload: string(shown)}
	}
	return PayloadView{Size: len(payload), Base64: bytes.Clone(shown)}
}

// Shown is how many of the payload's bytes the view has.
func (v PayloadView) Shown() int { return len(v.Payload) + len(v.Base64) }
