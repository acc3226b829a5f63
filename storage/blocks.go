package storage

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/dgraph-io/badger/v4"
)

// A body with one holder is written inside that holder. Bodies with several go into
// blocks, and a block is deleted when the last reference to it is. One block takes only
// bodies that have the same holders, so a dormant session keeps nothing on disk but its
// own messages, and reading a queue reads nothing else.

const (
	// A chunk or block is closed once it is this large.
	valueSize = 32 << 10
	// A retained body this large gets a block even alone, since subscribers' queues will refer to it.
	sharedRetainedSize = 1 << 10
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

// count notes one holder of a body in this commit.
func (c *commit) count(b *Body, holder uint64) {
	if b.pass != c.ticket {
		b.pass, b.holders, b.audience = c.ticket, 0, 0
	}
	// A collision only makes two audiences share a block; references are counted exactly.
	mixed := holder * 0x9E3779B97F4A7C15
	b.holders++
	b.audience += (mixed ^ mixed>>32) * 0xD6E8FEB86659FD93
}

// countRetained notes a holder like no other: each retained value lasts as long as it likes.
func (c *commit) countRetained(b *Body) {
	c.count(b, rand.Uint64())
	if b.Size() >= sharedRetainedSize {
		b.holders++
	}
}

// hold settles where a counted body lives, and takes a reference to it if that is a block.
func (c *commit) hold(b *Body) error {
	if b.place.block != 0 {
		use, err := c.use(b.place.block)
		if err != nil {
			return err
		}
		if use.size > 0 {
			use.references++
			return nil
		}
		b.place = place{} // an earlier commit deleted the block
	}
	if b.holders < 2 {
		return nil
	}

	into := c.filling[b.audience]
	if into == nil || len(into.data) >= valueSize {
		c.totals.lastID++
		into = &block{id: c.totals.lastID}
		if c.filling == nil {
			c.filling = map[uint64]*block{}
		}
		c.filling[b.audience], c.fresh = into, append(c.fresh, into)
		c.track(into.id, &blockUse{})
	}
	b.place = place{into.id, uint64(len(into.data))}
	into.data = appendBody(into.data, b)
	use := c.uses[into.id]
	use.references, use.size = use.references+1, int64(len(into.data))
	return nil
}

// release gives up one reference.
func (c *commit) release(p place) error {
	if p.block == 0 {
		return nil
	}
	use, err := c.use(p.block)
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

// A bodyReader turns holdings into bodies, one Body for each stored one.
type bodyReader struct {
	txn *badger.Txn
	// skip, if set, is asked about a damaged block. If it allows, that block's bodies are read as Damaged.
	skip    func(key []byte, cause error) error
	bodies  map[place]*Body
	skipped uint64 // the last such block
	size    int    // of the bodies read so far
}

func (r *bodyReader) read(h holding) (*Body, error) {
	id := h.place.block
	if id == 0 {
		r.size += h.inline.Size()
		return NewBody(&h.inline), nil
	}
	if r.bodies[h.place] == nil && id != r.skipped {
		err := r.readBlock(id)
		if errors.Is(err, ErrDamaged) && r.skip != nil {
			r.skipped, err = id, r.skip([]byte(numberKey(keyBlock, id)), ErrDamaged)
		}
		if err != nil {
			return nil, err
		}
	}
	if body := r.bodies[h.place]; body != nil {
		return body, nil
	} else if id == r.skipped {
		return damagedBody(), nil
	}
	return nil, fmt.Errorf("block %d: %w", id, ErrDamaged)
}

func (r *bodyReader) readBlock(id uint64) error {
	if r.bodies == nil {
		r.bodies = map[place]*Body{}
	}
	return decode(r.txn, numberKey(keyBlock, id), func(d *decoder) {
		size := len(d.data)
		r.size += size
		for len(d.data) > 0 {
			at := place{id, uint64(size - len(d.data))}
			if m := d.body(); d.err == nil {
				r.bodies[at] = &Body{Message: m.Clone(), place: at}
			}
		}
	})
}
