package storage_test

import (
	"fmt"
	"testing"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// pour appends messages to every queue as fast as the store takes them.
func pour(r *st.Fixture, count, size int, queues ...*st.Consumer) {
	m := st.Body(1, size).Message
	for range count {
		entry := st.Entry(storage.NewBody(&m))
		r.BeginAtomic()
		for _, c := range queues {
			c.Append(entry)
		}
		r.EndAtomic()
		if r.Behind() {
			r.Commit()
		}
	}
	r.Commit()
}

// drain reads and acknowledges all that waits.
func drain(t st.T, c *st.Consumer) {
	t.Helper()
	for seq := c.Progress().Next; seq < c.Tail(); {
		entries, err := c.Read(seq)
		st.Must(t, err)
		seq += uint64(len(entries))
		c.Advance(seq)
	}
}

func BenchmarkAppendAndDrain(b *testing.B) {
	for _, load := range []struct{ size, queues int }{{64, 1}, {64, 10}, {1 << 10, 1}, {100 << 10, 1}} {
		b.Run(fmt.Sprintf("%dB to %d", load.size, load.queues), func(b *testing.B) {
			f := newFolder(b)
			f.Sync = true
			r := st.NewFixture(b, f)
			queues := newFleet(r, load.queues)
			b.SetBytes(int64(load.size))
			b.ReportAllocs()
			b.ResetTimer()
			pour(r, b.N, load.size, queues...)
			for _, c := range queues {
				drain(b, c)
			}
			r.AwaitEmpty()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
		})
	}
}
