package direct

import (
	"bufio"
	"bytes"
	"reflect"
	"testing"

	"github.com/vtmq/vtmq/internal/route"
)

func FuzzReadFrame(f *testing.F) {
	for kind := passFrame; kind <= closeFrame; kind++ {
		f.Add(appendFrame(appendFrame(nil, frame{kind: kind}), frame{kind, 300, seal{1}, []byte("body")}), uint16(4))
	}
	f.Add([]byte{byte(messageFrame), 0, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1}, uint16(9))
	f.Fuzz(func(t *testing.T, data []byte, maxPayload uint16) {
		for in := bufio.NewReader(bytes.NewReader(data)); ; {
			got, err := readFrame(in, int(maxPayload))
			limit := route.MaxToken
			if got.kind.sealed() {
				limit = int(maxPayload)
			}
			if cap(got.body) > limit || got.slot < 0 || got.slot >= maxSlots {
				t.Fatalf("a frame of kind %d took slot %d and %d bytes", got.kind, got.slot, cap(got.body))
			}
			if err != nil {
				return
			}
			again, err := readFrame(bufio.NewReader(bytes.NewReader(appendFrame(nil, got))), int(maxPayload))
			if err != nil || !reflect.DeepEqual(again, got) {
				t.Fatalf("%+v was written and read as %+v, %v", got, again, err)
			}
		}
	})
}
