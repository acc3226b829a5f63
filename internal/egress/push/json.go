package push

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"
)

// IsText reports whether the payload is UTF-8 with no NUL.
func (m *Message) IsText() bool { return utf8.Valid(m.Payload) && bytes.IndexByte(m.Payload, 0) < 0 }

// PayloadJSON is any payload as a JSON value: JSON as it is, other text as a string, and the rest as {"base64": "..."}.
func (m *Message) PayloadJSON() (value json.RawMessage) {
	switch {
	case !m.IsText():
		value, _ = json.Marshal(map[string][]byte{"base64": m.Payload}) // bytes cannot fail
	case json.Valid(m.Payload):
		value = m.Payload
	default:
		value, _ = json.Marshal(string(m.Payload)) // nor can a string
	}
	return value
}
