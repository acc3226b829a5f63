package postgres

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/vtmq/vtmq/internal/egress/push"
)

// A row is a JSON object, with its keys in order.
type row struct {
	keys   []string
	object []byte
}

// plainKeys are the columns of a push with no map.
var plainKeys = []string{"client", "payload", "time", "topic"}

// plainRow gives the payload the form that suits its column.
func plainRow(m *push.Message, all columns) (row, error) {
	var payload json.RawMessage
	switch typeName := all["payload"].typeName; {
	case typeName == "bytea":
		payload = append(hex.AppendEncode([]byte(`"\\x`), m.Payload), '"')
	case typeName != "text" && !strings.HasPrefix(typeName, "character"):
		payload = m.PayloadJSON()
	case m.IsText():
		payload, _ = json.Marshal(string(m.Payload)) // a string cannot fail
	default:
		return row{}, errors.New("the payload is not text, so its column must be bytea or jsonb")
	}
	object, err := json.Marshal(struct {
		Time   time.Time `json:"time"`
		Topic  string    `json:"topic"`
		Client string    `json:"client"`
	}{m.ArrivedAt(), m.Name, m.Arrival.Client})
	// Marshal would respell the payload, which a column of type json keeps.
	return row{plainKeys, slices.Concat(object[:len(object)-1], []byte(`,"payload":`), payload, []byte("}"))}, err
}

// mappedRow takes the result of a map.
func (t table) mappedRow(payload []byte, all columns) (row, error) {
	var members map[string]json.RawMessage
	if json.Unmarshal(payload, &members) != nil || len(members) == 0 || !utf8.Valid(payload) {
		return row{}, errors.New("the result of map must be an object with at least one key, and its keys are columns")
	}
	if dropZeroFractions(members, all) {
		payload, _ = json.Marshal(members) // they have just been read as JSON
	}
	keys := slices.Sorted(maps.Keys(members))
	return row{keys, payload}, t.lacks(all, keys)
}

var zeroFraction = regexp.MustCompile(`^(-?\d+)\.0+$`)

// dropZeroFractions respells 20.0 as 20 for a column of integers. They are one number in JSON, but PostgreSQL refuses the first there.
func dropZeroFractions(members map[string]json.RawMessage, all columns) (isChanged bool) {
	for key, value := range members {
		if !all[key].isInteger() || !bytes.HasSuffix(value, []byte("0")) {
			continue
		}
		if match := zeroFraction.FindSubmatch(value); match != nil {
			members[key], isChanged = match[1], true
		}
	}
	return isChanged
}

// eachRun visits each run of rows that have the same keys, as a JSON array. So the rows keep their order.
func eachRun(rows []row, visit func(keys []string, array []byte)) {
	for len(rows) > 0 {
		keys, array := rows[0].keys, []byte{'['}
		for ; len(rows) > 0 && slices.Equal(rows[0].keys, keys); rows = rows[1:] {
			array = append(append(array, rows[0].object...), ',')
		}
		visit(keys, append(array[:len(array)-1], ']'))
	}
}
