package storage

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"slices"
	"testing"
)

func isSound(backup []byte) bool {
	b, err := openBackup(bytes.NewReader(backup))
	if err != nil {
		return false
	}
	for err == nil {
		_, err = b.next()
	}
	return errors.Is(err, io.EOF)
}

func TestEveryCutAndFlipIsDetected(t *testing.T) {
	good := []byte(backupMagic + "\x01" + "\x01f\x011" + "\x03key\x00" + "\x01v\x05value" + "\x00")
	sum := sha256.Sum256(good)
	if good = append(good, sum[:]...); !isSound(good) {
		t.Fatal("the whole backup is refused")
	}
	for at := range good {
		if isSound(good[:at]) {
			t.Errorf("a cut at byte %d goes unnoticed", at)
		}
		for bit := range 8 {
			flipped := slices.Clone(good)
			if flipped[at] ^= 1 << bit; isSound(flipped) {
				t.Errorf("flipping bit %d of byte %d goes unnoticed", bit, at)
			}
		}
	}
}
