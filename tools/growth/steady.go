package main

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq/tools/client"
)

// rare is how seldom a message is for the dormant session too. So its messages lie all through the store's files.
const rare = 10_000

func steadyTraffic(window int) func(*trial) {
	return func(t *trial) {
		s := stream{count: t.size, window: window, topic: func(n int) string {
			if n%rare == 0 {
				return "steady/rare"
			}
			return "steady/usual"
		}}
		t.goAway("steady/rare")
		t.timed("deliver to a persistent session", func() error {
			done := make(chan error, 1)
			go func() { done <- s.relay(t, client.Options{ID: "reader", Persistent: true}, s) }()
			return t.watchDisk(done)
		})
		t.weighAndRestart()
		t.do("wake the dormant session", func() error {
			c, err := t.resume(away)
			if err != nil {
				return err
			}
			for n := 0; n < t.size && err == nil; n += rare {
				err = s.expect(c, n)
			}
			return cmp.Or(err, leave(c))
		})
	}
}

// watchDisk notes the most that the store takes in each quarter of the time until done.
func (t *trial) watchDisk(done <-chan error) error {
	var sizes []int64
	for tick := time.Tick(100 * time.Millisecond); ; {
		size, err := t.disk()
		if sizes = append(sizes, size); err != nil {
			return err
		}
		select {
		case <-tick:
		case err := <-done:
			var most [4]string
			for i := range most {
				most[i] = strings.TrimSuffix(megabytes(slices.Max(sizes[len(sizes)*i/4:(len(sizes)*(i+1)+3)/4])), " MB")
			}
			t.note("most disk in each quarter", strings.Join(most[:], " / ")+" MB")
			return err
		}
	}
}
