package mapping

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/itchyny/gojq"
)

// FuzzParse holds the parser to encoding/json.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"", "ON", "-0", "-7", "1.50", "1e2", "9223372036854775807", "9223372036854775808", "[]", "{}", "1 2", "\ufeff[true, false, null]",
		`{"b": [1, {"a": "x"}], "a": 1, "\u0061": "\"\n\ud800<\u007f"}`, "{\"\xff\": \"é\xc3\"}", `{"a":1,}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		got, err := parse(payload)
		if errors.Is(err, errTooDeep) || errors.Is(err, errLongNumber) {
			return
		}
		var want any = string(payload)
		if text := bytes.TrimPrefix(payload, []byte("\ufeff")); json.Valid(text) {
			decoder := json.NewDecoder(bytes.NewReader(text))
			decoder.UseNumber()
			err = errors.Join(err, decoder.Decode(&want))
		}
		wantText, _ := gojq.Marshal(want)
		if gotText, _ := gojq.Marshal(got.json); err != nil || !bytes.Equal(gotText, wantText) || gojq.Compare(got.json, want) != 0 {
			t.Errorf("%q gives %s, %v; want %s", payload, gotText, err, wantText)
		}
	})
}
