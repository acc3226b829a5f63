package storage

import (
	"crypto/sha256"
	"encoding/binary"
)

// format is the version of the layout below and of the encodings in codec.go.
// Raise it with any change that an older vtmq would misread, and add a migration.
// Format 2 only adds to format 1, and so does format 3 but for the keys of retained values; see migrate.go.
const format = 3

// Each key starts with one of these. Numbers are 8 bytes, big-endian, so they sort.
// Text is hashed or cut, since a topic can be longer than a badger key.
const (
	keyFormat            = "f"  // the format version, in decimal
	keyRedo              = "x"  // + part: a commit too large for one transaction
	keyLastRule          = "n"  // the last rule number given out
	keyRule              = "r"  // + number: a rule, as JSON
	keyLastSeen          = "o"  // + hash of user and client: LastSeen, as JSON
	keySession           = "s"  // + ID: Session, as JSON; its parts follow it
	keyQueue             = "q"  // + ID: a queueRecord
	keyChunk             = "c"  // + queue ID + first entry's number: some entries, or a gap
	keyShared            = "A"  // + ID: a sharedRecord
	keySharedEntry       = "B"  // + shared queue's ID + position: an entry
	keyJoinList          = "C"  // + shared queue's ID + position + part: a joinList
	keyBlock             = "b"  // + ID: bodies that have the same holders
	keyBlockUse          = "k"  // + ID: how often the block is referred to, and its size
	keyBlocks            = "t"  // the last block ID given out, and the size of all blocks
	keyRetained          = "R"  // starts the four below; see retained.go
	keyRetainedValue     = "Rv" // + name: a retained value
	keyRetainedDisplaced = "Rd" // + name: a retained value that is kept apart
	keyRetainedExpiry    = "Re" // + time of expiry + the key of a retained value: empty
	keyRetainedTotals    = "Rt" // RetainedTotals
	keyRetainedStream    = "S"  // + stamp: RetainedStream, as JSON
	keyOldRetained       = "v"  // + hash of topic: a retained value of format 1 or 2
	keyTopic             = "g"  // + hash of topic: KnownTopic, as JSON
	keyVector            = "d"  // + VectorID: a vector, as package semantic encodes it
	keyHeld              = "h"  // + queue ID: Held, as JSON
	keySubqueue          = "l"  // + queue ID: Subqueue, as JSON
	keyRuleCounts        = "m"  // + a rule's lineage: RuleCounts, as JSON
	keyIdentity          = "i"  // the broker's ID
	keyChange            = "y"  // + number + part: a Change, as JSON
	keyOldName           = "u"  // + lineage + hash of client: OldName, as JSON
	keyWideFilter        = "j"  // + hash of client and filter: WideFilter, as JSON
	keyRemoteSession     = "e"  // + hash of the remote's name: RemoteSession, as JSON
	keySyncedValue       = "E"  // + hash of the remote's name + hash of topic: a SyncedValue
	keyBirth             = "a"  // + hash of topic: a Birth
	keyUser              = "U"  // + hash of name: a User, as JSON
	keyBan               = "X"  // + hash of its target: a Ban, as JSON
	keyRecording         = "H"  // + a rule's lineage: a recordingState
	keyRecorded          = "P"  // + a rule's lineage: the parts of its recording; see recordingcodec.go
	keyReplay            = "I"  // + session ID + hash of filter: Replay, as JSON
	keyLive              = "w"  // + the key of a large value: empty; see livekeys.go
	keyFlush             = "z"  // written only to be dropped; see reclaim.go

	partSubscription = "f" // after a session's key, + hash of filter: a subscription, as JSON
	partReceived     = "i" // after a session's key, + packet ID: empty
	partChunk        = "c" // after keyRecorded and a lineage, + number: some messages
	partIndex        = "i" // after keyRecorded and a lineage, + group: a recordingIndex
)

func numberKey(prefix string, number uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte(prefix), number))
}

func textKey(prefix, text string) string {
	sum := sha256.Sum256([]byte(text))
	return prefix + string(sum[:])
}

func chunkKey(queue, first uint64) string {
	return numberKey(numberKey(keyChunk, queue), first)
}

func sharedEntryKey(shared, position uint64) string {
	return numberKey(numberKey(keySharedEntry, shared), position)
}

func joinKey(shared, position, part uint64) string {
	return numberKey(numberKey(numberKey(keyJoinList, shared), position), part)
}

// lastNumber reads the number that ends a key.
func lastNumber(key []byte) uint64 {
	return binary.BigEndian.Uint64(key[len(key)-8:])
}
