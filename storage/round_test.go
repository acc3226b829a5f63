package storage_test

import (
	"errors"
	"testing"

	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// A leader makes each commit from a store whose disk lacks the last ones.
func TestContractOfALeader(t *testing.T) {
	t.Parallel()
	st.Run(t, func(t st.T) st.Medium {
		f := newFolder(t)
		f.Replicate = st.OneByOne(func(storage.Delta) (storage.Position, error) { return storage.Position{}, nil })
		return f
	})
}

func TestNoCommitCountsAfterOneThatWasRefused(t *testing.T) {
	t.Parallel()
	f, refused := newFolder(t), errors.New("refused")
	st.NewFixture(t, f).Close()
	answers := make(chan chan error, 10)
	f.Replicate = func(storage.Delta) func() (storage.Position, error) {
		answer := make(chan error, 1)
		answers <- answer
		return func() (storage.Position, error) { return storage.Position{}, <-answer }
	}
	_, err := f.Open()
	st.Must(t, err)
	store := f.store
	values := []*storage.RetainedValue{st.Retained("a", st.Body(1, 10)), st.Retained("b", st.Body(2, 10)), st.Retained("c", st.Body(3, 10))}
	var tickets []storage.Ticket
	var inFlight []chan error
	for _, value := range values {
		tickets = append(tickets, store.SaveRetained(value))
		store.Notify(store.Latest(), func() {})
		inFlight = append(inFlight, <-answers)
	}
	inFlight[2] <- nil
	inFlight[1] <- refused
	st.Equal(t, "anything is committed before the first", store.Committed(tickets[0]), false)
	inFlight[0] <- nil
	<-store.Stopped()
	st.Equal(t, "committed", []bool{store.Committed(tickets[0]), store.Committed(tickets[1]), store.Committed(tickets[2])}, []bool{true, false, false})
	st.Equal(t, "the fault is the refusal", errors.Is(f.Close(), refused), true)
	f.Replicate = nil
	st.ExpectRetained(t, st.NewFixture(t, f).Values(), values[0])
}
