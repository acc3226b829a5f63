package storage

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"io"
)

// maxBackupKey is well above the length of any key in keys.go.
const maxBackupKey = 1 << 10

var (
	errNotBackup     = errors.New("this is not a vtmq backup")
	errBackupCut     = errors.New("the backup is cut short or damaged")
	errBackupDamaged = errors.New("the backup is damaged")
)

// A backupReader reads the file that backup.go describes.
type backupReader struct {
	in  *bufio.Reader
	sum hash.Hash
}

// openBackup reads and checks what comes before the first key.
func openBackup(r io.Reader) (*backupReader, error) {
	b := &backupReader{in: bufio.NewReaderSize(r, 64<<10), sum: sha256.New()}
	magic, err := b.take(len(backupMagic))
	if errors.Is(err, errBackupCut) || err == nil && string(magic) != backupMagic {
		return nil, errNotBackup
	} else if err != nil {
		return nil, err
	}
	version, err := b.number()
	if err != nil {
		return nil, err
	}
	return b, checkFormat(version)
}

// next returns a key and its value, or io.EOF once the whole backup has proved sound.
func (b *backupReader) next() (op, error) {
	key, err := b.bytes(maxBackupKey)
	if err != nil {
		return op{}, err
	}
	if len(key) == 0 {
		return op{}, b.finish()
	}
	value, err := b.bytes(largestMessage + valueMargin)
	return op{key: string(key), value: value}, err
}

func (b *backupReader) finish() error {
	want := b.sum.Sum(nil)
	got, err := b.take(len(want))
	if err != nil {
		return err
	}
	if _, err = b.in.ReadByte(); err == nil || !bytes.Equal(got, want) {
		return errBackupDamaged
	}
	return err
}

func (b *backupReader) bytes(limit uint64) ([]byte, error) {
	size, err := b.number()
	if err != nil {
		return nil, err
	}
	if size > limit {
		return nil, errBackupDamaged
	}
	return b.take(int(size))
}

func (b *backupReader) number() (uint64, error) {
	// The checksum is still to come, so a sound backup always has this much left.
	data, err := b.in.Peek(binary.MaxVarintLen64)
	if err != nil {
		return 0, cutIfEnded(err)
	}
	n, size := binary.Uvarint(data)
	if size <= 0 {
		return 0, errBackupDamaged
	}
	_, err = b.take(size)
	return n, err
}

func (b *backupReader) take(size int) ([]byte, error) {
	data := make([]byte, size)
	if _, err := io.ReadFull(b.in, data); err != nil {
		return nil, cutIfEnded(err)
	}
	b.sum.Write(data)
	return data, nil
}

func cutIfEnded(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errBackupCut
	}
	return err
}
