package bench

import (
	"sync/atomic"
	"time"
)

// publisher sends batches as fast as its window allows.
type publisher struct {
	client *client // nil until connected
	window *window
	batch  batch

	acknowledged atomic.Uint64 // written once for each read
}

// publish runs until the window is closed.
func (p *publisher) publish(epoch time.Time) error {
	for {
		sequence, ok := p.window.reserve()
		if !ok {
			return nil
		}
		p.batch.stamp(sequence, time.Since(epoch))
		if _, err := p.client.conn.Write(p.batch.bytes); err != nil {
			return err
		}
	}
}

// readAcks acts as the given witness of the window until the connection fails.
// Counting is enough, as PUBACKs come in the order of publishing [MQTT-4.6.0-2].
func (p *publisher) readAcks(witness int) error {
	var count uint64
	for {
		f, ok, err := p.client.frames.buffered()
		if err != nil {
			return err
		}
		if ok {
			if f.header != headerPuback {
				return unexpected(f)
			}
			count++
			continue
		}
		if err := p.window.advance(witness, count); err != nil {
			return err
		}
		p.acknowledged.Store(count)
		if err := p.client.frames.fill(); err != nil {
			return err
		}
	}
}
