package bench

import (
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/tools/client"
)

// publisher sends batches as fast as its window allows.
type publisher struct {
	client *client.Client // nil until connected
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
		if _, err := p.client.Conn.Write(p.batch.bytes); err != nil {
			return err
		}
	}
}

// readAcks advances the window at the given place until the connection fails.
// Counting is enough, as PUBACKs come in the order of publishing [MQTT-4.6.0-2].
func (p *publisher) readAcks(place int) error {
	var count uint64
	for {
		f, ok, err := p.client.Buffered()
		if err != nil {
			return err
		}
		if ok {
			if f.Kind() != wire.Puback {
				return f.Unexpected()
			}
			count++
			continue
		}
		if err := p.window.advance(place, count); err != nil {
			return err
		}
		p.acknowledged.Store(count)
		if err := p.client.Fill(); err != nil {
			return err
		}
	}
}
