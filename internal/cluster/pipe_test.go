package cluster

import (
	"bytes"
	"errors"
	"io"
	"testing"

	st "github.com/vtmq/vtmq/storage/storagetest"
)

func openPipe(t *testing.T) (near, far *pipe) {
	t.Helper()
	conn := newFailoverStore(t).conn
	near, err := newPipe(conn, "test", "a", "b")
	st.Must(t, err)
	far, err = newPipe(conn, "test", "b", "a")
	st.Must(t, err)
	return near, far
}

func TestAPipeCarriesMoreThanItsWindow(t *testing.T) {
	t.Parallel()
	near, far := openPipe(t)
	sent := st.Body(1, 2*pipeWindow+1).Payload
	go func() {
		defer near.Close()
		_, _ = near.Write(sent) // the reader notices
	}()
	got, err := io.ReadAll(far)
	st.Must(t, err)
	st.Equal(t, "all has arrived", bytes.Equal(got, sent), true)
}

func TestAPipeBreaksWhereAMessageIsLost(t *testing.T) {
	t.Parallel()
	near, far := openPipe(t)
	near.send([]byte("before"), false)
	to := near.to
	near.to = "nowhere"
	near.send([]byte("lost"), false)
	near.to = to
	near.send([]byte("after"), false)
	if got, err := io.ReadAll(far); string(got) != "before" || !errors.Is(err, errPipeGap) {
		t.Errorf("got %q and %v", got, err)
	}
}
