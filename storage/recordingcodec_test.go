package storage

import (
	"fmt"
	"testing"

	"github.com/dgraph-io/badger/v4/y"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A change of these bytes needs a new format and a migration. That includes badger's hash and Bloom filter.
func TestTheFormatOfRecordings(t *testing.T) {
	t.Parallel()
	source, m := &RecordedSource{"a/b", virtualtopic.Client{ID: "c", User: "u"}}, &message.Message{Payload: []byte("p"), QoS: 1, Retain: true}
	infos := []chunkSummary{{10, 12, 2, 30}, {15, 15, 1, 9}}
	for what, c := range map[string][2]string{
		"keys":   {recordedChunkKey(1, 2) + recordingIndexKey(1, 3), "500000000000000001630000000000000002500000000000000001690000000000000003"},
		"chunk":  {string(appendRecorded(appendRecorded(nil, 10, 0, 0, source, m), 2, 5, 0, nil, m)), "0a000003612f620163017503000001700205000300000170"},
		"index":  {string((&recordingIndex{chunks: infos, names: y.NewFilter(appendTokens(nil, "a/b"), bitsPerToken)}).encode()), "020a02021e0300010981000824cbbf140008"},
		"state":  {string((&recordingState{0, 2, 0, 3, 39, 15, 4, 5, infos[0], infos, []string{"#"}}).encode()), "00020003270f0405010a02021e020a02021e03000109010123"},
		"replay": {string(toJSON(Replay{7, "f", 1, 2, 3, 4})), fmt.Sprintf("%x", `{"session":7,"filter":"f","next":1,"end":2,"began":3,"saved":4}`)},
	} {
		if got := fmt.Sprintf("%x", c[0]); got != c[1] {
			t.Errorf("%s: got %s, want %s", what, got, c[1])
		}
	}
}
