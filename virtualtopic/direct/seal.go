package direct

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
)

// A seal is a message's number on its link, and a MAC that only the publisher can compute. A message that a
// subscriber returns is relayed with the publisher's rights. Without the seal, a subscriber that may only read
// could have anything sent to the other members of its group.
type seal [sealSize]byte

const (
	numberSize = 8
	sealSize   = numberSize + 16
)

// A sealer makes and checks the seals of one link, with GMAC under a key that never leaves it.
type sealer struct {
	mac cipher.AEAD
	// The writer owns made, and the reader returned. Each has its last seal's nonce: the number, then the slot.
	made, returned [numberSize + 4]byte
	tag            []byte // the writer's
}

func newSealer() *sealer {
	key := make([]byte, 16)
	rand.Read(key)
	block, _ := aes.NewCipher(key) // the size is valid
	mac, _ := cipher.NewGCM(block)
	return &sealer{mac: mac}
}

func (s *sealer) seal(slot int, payload []byte) (made seal) {
	binary.BigEndian.PutUint64(s.made[:], binary.BigEndian.Uint64(s.made[:])+1)
	binary.BigEndian.PutUint32(s.made[numberSize:], uint32(slot))
	s.tag = s.mac.Seal(s.tag[:0], s.made[:], nil, payload)
	copy(made[:numberSize], s.made[:])
	copy(made[numberSize:], s.tag)
	return made
}

// verifyReturned reports whether a returned message was really sent in its slot, and later than the last one returned.
func (s *sealer) verifyReturned(f frame) bool {
	if binary.BigEndian.Uint64(f.seal[:]) <= binary.BigEndian.Uint64(s.returned[:]) {
		return false
	}
	copy(s.returned[:numberSize], f.seal[:])
	binary.BigEndian.PutUint32(s.returned[numberSize:], uint32(f.slot))
	_, err := s.mac.Open(nil, s.returned[:], f.seal[numberSize:], f.body)
	return err == nil
}
