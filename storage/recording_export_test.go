package storage

import "time"

// SetClock gives the recordings another clock. Nothing may be waiting for a commit.
func (s *Store) SetClock(now func() time.Time) {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recordings.now = now
}

// DecodeRecorded reads some bytes as each of a recording's records, and counts the messages that they have as a chunk.
func DecodeRecorded(data []byte) (messages int) {
	(&decoder{data: data}).recordingState()
	(&decoder{data: data}).recordingIndex(0)
	var d chunkDecoder
	for d.begin(data); d.next(); {
		messages++
	}
	return messages
}
