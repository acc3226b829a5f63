package persistence

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

const scanBuffer = 256 << 10

// A database is a file that has been checked from end to end. The messages and queues stay in the file.
type database struct {
	file       io.ReaderAt
	version    int
	atShutdown bool
	// messages are sorted by ID, which is the order in which they were published.
	messages []messageEntry
	retained int // how many of them are retained values
	clients  []*client
	// strays are the subscriptions of clients that have no record, by client ID.
	strays map[string]int

	buffer []byte
}

// A messageEntry is all that is kept in memory of a message.
type messageEntry struct {
	id       uint64
	at       int64
	size     uint32
	retained bool
	// explained is set if something refers to it, or it is one of Mosquitto's own.
	explained bool
}

// A client is a session as the database has it.
type client struct {
	clientRecord
	subscriptions      []message.Subscription
	inflight, incoming []deliveryRecord
	// Its deliveries lie between from and to in the file. queued counts those that are in neither list above.
	from, to int64
	queued   int
}

// A scanner builds a database from its chunks.
type scanner struct {
	*database
	byID map[string]*client
	// last is the kind of the chunk before this one.
	last chunkKind
}

// scan checks every chunk, and tells passed how far it has come.
func scan(file io.ReaderAt, size int64, passed func(at int64) error) (*database, error) {
	version, err := readVersion(file, size)
	if err != nil {
		return nil, err
	}
	s := scanner{database: &database{file: file, version: version, strays: map[string]int{}}, byID: map[string]*client{}}
	for chunks := newChunkReader(file, headerSize, size, scanBuffer); s.last == 0 || chunks.more(); {
		c, err := chunks.next()
		if err != nil {
			return nil, err
		}
		if err := s.add(c); err != nil {
			return nil, damaged(c.at, err)
		}
		s.last = c.kind
		if err := passed(chunks.at); err != nil {
			return nil, err
		}
	}
	return s.database, nil
}

func (s *scanner) add(c chunk) (err error) {
	// The settings come first, and then all the messages.
	switch {
	case (c.kind == settingsChunk) != (s.last == 0), c.kind == messageChunk && s.last > messageChunk:
		return errors.New("a record is out of place")
	case s.last == messageChunk && c.kind != messageChunk:
		if err := s.sortMessages(); err != nil {
			return err
		}
	}
	switch c.kind {
	case settingsChunk:
		s.atShutdown, err = decodeSettings(c.data)
	case messageChunk:
		err = s.addMessage(c)
	case retainedChunk:
		err = s.addRetained(c)
	case clientChunk:
		err = s.addClient(c)
	case deliveryChunk:
		err = s.addDelivery(c)
	case subscriptionChunk:
		err = s.addSubscription(c)
	}
	return err
}

func (s *scanner) addMessage(c chunk) error {
	m, err := decodeMessage(c.data)
	isOwn := strings.HasPrefix(string(m.topic), virtualtopic.System)
	s.messages = append(s.messages, messageEntry{id: m.id, at: c.at, size: uint32(len(c.data)), explained: isOwn})
	return err
}

func (s *scanner) sortMessages() error {
	slices.SortFunc(s.messages, func(a, b messageEntry) int { return cmp.Compare(a.id, b.id) })
	for i := 1; i < len(s.messages); i++ {
		if s.messages[i].id == s.messages[i-1].id {
			return errors.New("two of the messages before it have the same ID")
		}
	}
	return nil
}

func (s *scanner) addRetained(c chunk) error {
	id, err := decodeRetained(c.data)
	if err != nil {
		return err
	}
	entry, err := s.find(id)
	if err == nil && !entry.retained {
		entry.retained, entry.explained = true, true
		s.retained++
	}
	return err
}

func (s *scanner) addClient(c chunk) error {
	record, err := decodeClient(c.data, s.version)
	if err == nil && s.byID[record.id] != nil {
		return errors.New("two sessions have the same client ID")
	}
	end := c.end()
	s.byID[record.id] = &client{clientRecord: record, from: end, to: end}
	s.clients = append(s.clients, s.byID[record.id])
	return err
}

func (s *scanner) addDelivery(c chunk) error {
	d, clientID, err := decodeDelivery(c.data)
	if err != nil {
		return err
	}
	owner := s.byID[string(clientID)]
	if owner == nil || owner.to != c.at {
		return errors.New("a queued message does not follow its session")
	}
	entry, err := s.find(d.messageID)
	if err != nil {
		return err
	}
	switch entry.explained, owner.to = true, c.end(); {
	case d.incoming:
		owner.incoming = append(owner.incoming, d)
	case d.inflight:
		owner.inflight = append(owner.inflight, d)
	default:
		owner.queued++
	}
	return nil
}

func (s *scanner) addSubscription(c chunk) error {
	sub, clientID, err := decodeSubscription(c.data)
	if owner := s.byID[clientID]; owner != nil {
		owner.subscriptions = append(owner.subscriptions, sub)
	} else {
		s.strays[clientID]++
	}
	return err
}

func (db *database) find(id uint64) (*messageEntry, error) {
	at, found := slices.BinarySearchFunc(db.messages, id, func(e messageEntry, id uint64) int { return cmp.Compare(e.id, id) })
	if !found {
		return nil, errors.New("a record refers to a message that is not there; starting and stopping Mosquitto drops such records")
	}
	return &db.messages[at], nil
}

// read returns a message, which is valid until the next call.
func (db *database) read(id uint64) (messageRecord, error) {
	entry, err := db.find(id)
	if err != nil {
		return messageRecord{}, err
	}
	db.buffer = slices.Grow(db.buffer[:0], int(entry.size))[:entry.size]
	if _, err := db.file.ReadAt(db.buffer, entry.at+chunkHeaderSize); err != nil {
		return messageRecord{}, err
	}
	return decodeMessage(db.buffer)
}
