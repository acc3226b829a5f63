package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/vtmq/vtmq/integration/harness"
)

// bidi is a session of WebDriver BiDi (https://w3c.github.io/webdriver-bidi/), which needs no driver program.
// It runs one command at a time.
type bidi struct {
	socket  *websocket.Conn
	answers chan bidiMessage
	lastID  int
}

// params are the parameters of a command, whose shape differs for each.
type params map[string]any

// A bidiMessage is the answer to a command, or else an entry of the page's log, the only event that is asked for.
type bidiMessage struct {
	ID             int
	Result         json.RawMessage
	Error, Message string
	Params         struct{ Level, Text string }
}

func dialBiDi(t *testing.T, address string, logged func(string)) (*bidi, error) {
	t.Helper()
	socket, _, err := websocket.Dial(t.Context(), address+"/session", nil)
	if err != nil {
		return nil, err
	}
	socket.SetReadLimit(-1)
	b := &bidi{socket: socket, answers: make(chan bidiMessage, 1)}
	var reading sync.WaitGroup
	reading.Go(func() { b.read(logged) })
	t.Cleanup(func() {
		_ = socket.CloseNow()
		reading.Wait()
	})
	if _, err := call[struct{}](b, "session.new", params{"capabilities": params{}}); err != nil {
		return nil, err
	}
	_, err = call[struct{}](b, "session.subscribe", params{"events": []string{"log.entryAdded"}})
	return b, err
}

func (b *bidi) read(logged func(string)) {
	for {
		var m bidiMessage
		switch err := wsjson.Read(context.Background(), b.socket, &m); {
		case err != nil:
			return
		case m.ID != 0:
			b.answers <- m
		case m.Params.Level != "debug":
			logged(m.Params.Text)
		}
	}
}

func call[Result any](b *bidi, method string, p params) (result Result, err error) {
	b.lastID++
	if err := wsjson.Write(context.Background(), b.socket, params{"id": b.lastID, "method": method, "params": p}); err != nil {
		return result, err
	}
	select {
	case m := <-b.answers:
		if m.Error != "" {
			return result, fmt.Errorf("%s: %s: %s", method, m.Error, m.Message)
		}
		err = json.Unmarshal(m.Result, &result)
		return result, err
	case <-time.After(harness.Timeout):
		_ = b.socket.CloseNow() // so that a late answer is not taken for the next command's
		return result, fmt.Errorf("%s: no answer", method)
	}
}
