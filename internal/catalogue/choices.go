package catalogue

import (
	"hash/maphash"
	"slices"

	"github.com/vtmq/vtmq/semantic"
)

// keptChoices is for how many shapes of message one publisher remembers the topic.
const keptChoices = 16

var shapeSeed = maphash.MakeSeed()

// Choices are the topics that one publisher's latest shapes of message went to. The zero value has none.
type Choices struct {
	// They hold while the open topics and the publisher's rights are as they were.
	version, rights uint64
	added           uint
	hashes          [keptChoices]uint64
	topics          [keptChoices]string
	shape           []byte
}

// Remembered returns the topic that was chosen for a message of the same shape, if that still holds. If there is
// none, the caller is to call Remember next. rights is a number that changes whenever those of the publisher or the forwards do,
// and words are the levels after $me or $auto. It allocates nothing.
func (c *Catalogue) Remembered(known *Choices, rights uint64, words string, payload []byte) (name string, ok bool) {
	c.refresh(&c.open)
	if version := c.open.version.Load(); known.version != version || known.rights != rights {
		*known = Choices{version: version, rights: rights, shape: known.shape}
	}
	known.shape = semantic.AppendShape(append(append(known.shape[:0], words...), 0), payload)
	if at := slices.Index(known.hashes[:min(known.added, keptChoices)], maphash.Bytes(shapeSeed, known.shape)); at >= 0 {
		return known.topics[at], true
	}
	return "", false
}

// Remember keeps the topic for the message that Remembered was last asked about.
func (k *Choices) Remember(name string) {
	at := k.added % keptChoices
	k.hashes[at], k.topics[at] = maphash.Bytes(shapeSeed, k.shape), name
	k.added++
}
