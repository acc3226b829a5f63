package storage

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/dgraph-io/badger/v4"
)

// A holder is a queue entry or retained value that refers to a body. A body with one holder is written inside
// that holder. Bodies with several go into blocks, and a block is deleted when the last reference to it is.
// One block takes only bodies that have the same holders, so a dormant session keeps nothing on disk but its
// own messages, and reading a queue reads nothing else.

const (
	// A chunk or block is closed once it is this large.
	valueSize = 32 << 10
	// A retained body this large gets a block even alone, since subscribers' queues will refer to it.
	// So does the body of a shared entry.
	sharedBodySize = 1 << 10
)

type block struct {
	id   uint64
	data []byte
}

type blockUse struct {
	references, size int64
}

type blockTotals struct {
	lastID uint64
	size   int64
}

func (u blockUse) encode() []byte { return appendNumbers(nil, uint64(u.references), uint64(u.size)) }

func (t blockTotals) encode() []byte { return appendNumbers(nil, t.lastID, uint64(t.size)) }

// countHolder notes one holder of a body in this commit.
func (c *commit) countHolder(b *Body, holder uint64) {
	if b.countedFor != c.ticket {
		b.countedFor, b.holders, b.holderSet = c.ticket, 0, 0
	}
	// A collision only makes two sets of holders share a block. References are still counted exactly.
	mixed := holder * 0x9E3779B97F4A7C15
	b.holders++
	b.holderSet += (mixed ^ mixed>>32) * 0xD6E8FEB86659FD93
}

// countAlone counts a retained value or a shared entry as a holder. It gets a random ID, so that it shares a
// block with no other body, since each of those can last for any time.
func (c *commit) countAlone(b *Body) {
	c.countHolder(b, rand.Uint64())
	if b.Size() >= sharedBodySize {
		b.holders++
	}
}

// addReference decides whether a counted body is stored inline or in a block, and counts a reference to that block.
func (c *commit) addReference(b *Body) error {
	if b.block.id != 0 {
		use, err := c.use(b.block.id)
		if err != nil {
			return err
		}
		if use.size > 0 {
			use.references++
			return nil
		}
		b.block = blockRef{} // an earlier commit deleted the block
	}
	if b.holders < 2 {
		return nil
	}

	into := c.filling[b.holderSet]
	if into == nil || len(into.data) >= valueSize {
		c.totals.lastID++
		into = &block{id: c.totals.lastID}
		if c.filling == nil {
			c.filling = map[uint64]*block{}
		}
		c.filling[b.holderSet], c.fresh = into, append(c.fresh, into)
		c.track(into.id, &blockUse{})
	}
	b.block = blockRef{into.id, uint64(len(into.data))}
	into.data = appendBody(into.data, &b.Message)
	use := c.uses[into.id]
	use.references, use.size = use.references+1, int64(len(into.data))
	return nil
}

// dropReference gives up one reference.
func (c *commit) dropReference(p blockRef) error {
	if p.id == 0 {
		return nil
	}
	use, err := c.use(p.id)
	use.references--
	return err
}

func (c *commit) use(id uint64) (*blockUse, error) {
	if use := c.uses[id]; use != nil {
		return use, nil
	}
	use := &blockUse{}
	c.track(id, use)
	_, err := decodeIfPresent(c.txn, numberKey(keyBlockUse, id), func(d *decoder) {
		use.references, use.size = int64(d.number()), int64(d.number())
	})
	return use, err
}

func (c *commit) track(id uint64, use *blockUse) {
	if c.uses == nil {
		c.uses = map[uint64]*blockUse{}
	}
	c.uses[id] = use
}

func (c *commit) writeBlocks() {
	for _, b := range c.fresh {
		c.put(numberKey(keyBlock, b.id), b.data)
		c.totals.size += int64(len(b.data))
	}
	for id, use := range c.uses {
		if use.references > 0 {
			c.put(numberKey(keyBlockUse, id), use.encode())
		} else if use.size > 0 {
			c.put(numberKey(keyBlockUse, id), nil)
			c.put(numberKey(keyBlock, id), nil)
			c.totals.size -= use.size
			c.freed += use.size
		}
	}
	if len(c.uses) > 0 {
		c.put(keyBlocks, c.totals.encode())
	}
}

// A bodyReader turns references into bodies. All references to one stored body get the same Body.
type bodyReader struct {
	txn *badger.Txn
	// skip, if set, is asked about a damaged block. If it allows, that block's bodies are read as Damaged.
	skip    func(key []byte, cause error) error
	bodies  map[blockRef]*Body
	skipped uint64 // the last such block
	size    int    // of the bodies read so far
}

func (r *bodyReader) read(ref bodyRef) (*Body, error) {
	id := ref.block.id
	if id == 0 {
		r.size += ref.inline.Size()
		return NewBody(&ref.inline), nil
	}
	if r.bodies[ref.block] == nil && id != r.skipped {
		err := r.readBlock(id)
		if errors.Is(err, ErrDamaged) && r.skip != nil {
			r.skipped, err = id, r.skip([]byte(numberKey(keyBlock, id)), ErrDamaged)
		}
		if err != nil {
			return nil, err
		}
	}
	if body := r.bodies[ref.block]; body != nil {
		return body, nil
	} else if id == r.skipped {
		return damagedBody(), nil
	}
	return nil, fmt.Errorf("block %d: %w", id, ErrDamaged)
}

func (r *bodyReader) readBlock(id uint64) error {
	if r.bodies == nil {
		r.bodies = map[blockRef]*Body{}
	}
	return decode(r.txn, numberKey(keyBlock, id), func(d *decoder) {
		size := len(d.data)
		r.size += size
		for len(d.data) > 0 {
			at := blockRef{id, uint64(size - len(d.data))}
			if m := d.body(); d.err == nil {
				r.bodies[at] = &Body{Message: m.Clone(), block: at}
			}
		}
	})
}
