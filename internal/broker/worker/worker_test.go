package worker

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"

	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestAWorkerRunsWhenWokenAndWhileItHasMoreToDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, signal := NewGroup(), NewSignal()
		var runs atomic.Int32
		g.OnSignal(signal, func() bool { return runs.Add(1) < 3 })
		synctest.Wait()
		st.Equal(t, "runs until there is no more", runs.Load(), 3)
		signal.Wake()
		synctest.Wait()
		st.Equal(t, "runs after a wake", runs.Load(), 4)
		st.Must(t, g.Err())
		g.Stop()
		st.Equal(t, "it says that it has stopped", errors.Is(g.Err(), ErrStopping), true)
	})
}
