package condition

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/vtmq/vtmq/internal/message"
)

// FuzzDocument holds the parser to encoding/json, for what is JSON and for the fields of an object.
func FuzzDocument(f *testing.F) {
	for _, seed := range []string{
		reading, "", " ", "-", "-0", "01", "1.", ".5", "1e", "1E+2", "1 2", "tru", "nullx", "[]", "[1,]", "[,1]", "[1 2]", "[}",
		"{}", `{"a"}`, `{"a":}`, `{"a":1,}`, `{1:1}`, `{ "a" : [ ] , "\u0061" : "\"" }`, `"\`, `"\x"`, `"\u12"`, "\"\n\"",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e := evaluation{message: &message.Message{Payload: []byte(text)}, workLeft: 1 << 60}
		root, _ := e.payload()
		bare := []byte(strings.TrimPrefix(text, "\uFEFF"))
		if errors.Is(e.documentErr, errTooDeep) {
			return
		}
		if valid := json.Valid(bare); valid != (e.documentErr == nil) {
			t.Fatalf("%q: got %v, but valid is %v", text, e.documentErr, valid)
		}
		var fields map[string]json.RawMessage
		if !utf8.Valid(bare) || json.Unmarshal(bare, &fields) != nil {
			return
		}
		for name, raw := range fields {
			i, err := e.findField(root, name)
			if i == 0 || err != nil {
				t.Fatalf("%q: no field %q: %v", text, name, err)
			}
			if found := e.document.Tokens[i]; kind(found.Kind)&collectionKinds == 0 && e.document.Text[found.From:found.To] != string(raw) {
				t.Errorf("%q: field %q is not %s", text, name, raw)
			}
		}
	})
}
