package badgerfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
)

// The files that badger has one of.
const (
	Manifest    = badger.ManifestFilename    // lists the tables
	KeyRegistry = badger.KeyRegistryFileName // would hold the keys of an encrypted database
	Discard     = "DISCARD"                  // estimates the garbage in each file of the value log
)

// ErrBadManifest is what ListedTables returns for a manifest that is changed, or cut off before its first record ends.
var ErrBadManifest = errors.New("the manifest cannot be read")

// ListedTables returns the numbers of the tables in a folder's manifest.
func ListedTables(dir string) (map[uint64]bool, error) {
	file, err := os.Open(filepath.Join(dir, Manifest))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	const magicSize = 8
	manifest, end, err := badger.ReplayManifestFile(file, 0, badger.Options{})
	if err != nil || end <= magicSize {
		return nil, ErrBadManifest
	}
	listed := make(map[uint64]bool, len(manifest.Tables))
	for id := range manifest.Tables {
		listed[id] = true
	}
	return listed, nil
}

// SoundKeyRegistry reports whether data is a registry with no keys: 16 random bytes and a greeting.
func SoundKeyRegistry(data []byte) bool { return len(data) > 16 && string(data[16:]) == "Hello Badger" }

// SoundDiscard reports whether badger can use data as its estimates, which have no checksum. They are
// pairs of a file's number and a size, ended by zeros. A number that badger cannot look up hangs it.
func SoundDiscard(data []byte) bool {
	const firstSize = 1 << 20
	if len(data)%firstSize != 0 {
		return false
	}
	seen := map[uint64]bool{}
	for in := bytes.NewReader(data); ; {
		var pair struct{ File, Garbage uint64 }
		if err := binary.Read(in, binary.BigEndian, &pair); errors.Is(err, io.EOF) || pair.File == 0 {
			return true
		} else if pair.File > math.MaxUint32 || seen[pair.File] {
			return false
		}
		seen[pair.File] = true
	}
}
