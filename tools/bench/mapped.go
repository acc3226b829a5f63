package bench

import (
	"bytes"
	"fmt"
)

// This file has the payloads of a Mapped shape. Their numbers all have a fixed number of digits, so that
// they can be written and read in place.

// mapProgram turns a sentReading into a mappedReading.
const mapProgram = `{celsius: (.t / 10), device: .id, sequence: .n}`

// A readingLayout is a JSON text, with the places of the digits that vary.
type readingLayout struct {
	text                         string
	degrees, publisher, sequence int
}

var (
	sentReading   = readingLayout{`{"t":105,"id":1000,"n":1000000000000}`, len(`{"t":`), len(`{"t":105,"id":1`), len(`{"t":105,"id":1000,"n":1`)}
	mappedReading = readingLayout{
		`{"celsius":10.5,"device":1000,"sequence":1000000000000}`,
		len(`{"celsius":`), len(`{"celsius":10.5,"device":1`), len(`{"celsius":10.5,"device":1000,"sequence":1`),
	}
)

const degreeDigits, publisherDigits, sequenceDigits = 2, 3, 12

// stamp fills in a copy of the text. The temperature follows from the sequence number.
func (l *readingLayout) stamp(payload []byte, publisher uint32, sequence uint64) {
	putDigits(payload[l.degrees:][:degreeDigits], 10+sequence%90)
	putDigits(payload[l.publisher:][:publisherDigits], uint64(publisher))
	putDigits(payload[l.sequence:][:sequenceDigits], sequence)
}

// readMapped refuses any payload but the very one that mapProgram makes of some message.
func readMapped(payload []byte) (publisher uint32, sequence uint64, _ error) {
	var room [payloadSize]byte
	l := &mappedReading
	want := append(room[:0], l.text...)
	if len(payload) == len(want) {
		publisher, sequence = uint32(readDigits(payload[l.publisher:][:publisherDigits])), readDigits(payload[l.sequence:][:sequenceDigits])
	}
	if l.stamp(want, publisher, sequence); !bytes.Equal(payload, want) {
		return 0, 0, fmt.Errorf("received %.100q, but the map should give the like of %s", payload, string(want))
	}
	return publisher, sequence, nil
}

func putDigits(digits []byte, n uint64) {
	for i := len(digits) - 1; i >= 0; i, n = i-1, n/10 {
		digits[i] = '0' + byte(n%10)
	}
}

func readDigits(digits []byte) (n uint64) {
	for _, digit := range digits {
		n = n*10 + uint64(digit-'0')
	}
	return n
}
