package worker

import (
	"testing"
	"testing/synctest"
	"time"

	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestSlowWorkLeavesOutTurnsButIsNotPutOffForLong(t *testing.T) {
	for takes, want := range map[time.Duration]int{time.Millisecond: 30, 45 * time.Millisecond: 6, 2500 * time.Millisecond: 3} {
		synctest.Test(t, func(t *testing.T) {
			g, runs := NewGroup(), 0
			g.Sparingly(func() {
				runs++
				time.Sleep(takes)
			})
			time.Sleep(30*time.Second + time.Second/2)
			g.Stop()
			st.Equal(t, "runs of work that takes "+takes.String(), runs, want)
		})
	}
}
