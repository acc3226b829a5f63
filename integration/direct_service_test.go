package integration

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/virtualtopic/direct"
)

// serviceVariable makes the test binary a service, and holds its serviceSettings as JSON.
const serviceVariable = "DIRECT_TEST_SERVICE"

type serviceSettings struct {
	URL, ID, User, Listen, Advertise string
	// Delay is how long its handler takes.
	Delay time.Duration
}

// A serviceProgram uses the package direct as it is told. It answers each line of input with
// "ok" or "error" and a text, and prints "got", the way, the topic and the payload of each message.
type serviceProgram struct {
	serviceSettings
	client *direct.Client
	out    io.Writer

	halting  atomic.Bool
	stream   sync.WaitGroup
	streamed int
	failure  error
}

func runService(settings string, in io.Reader, out io.Writer) {
	p := &serviceProgram{out: out}
	err := json.Unmarshal([]byte(settings), &p.serviceSettings)
	options := direct.Options{ClientID: p.ID, Listen: p.Listen, Advertise: p.Advertise}
	if p.User != "" {
		options.Username, options.Password = p.User, passwordOf(p.User)
	}
	if err == nil {
		p.client, err = direct.Dial(context.Background(), p.URL, options)
	}
	if p.answer("", err); err != nil {
		return
	}
	defer p.client.Close()
	defer p.halting.Store(true)
	for lines := bufio.NewScanner(in); lines.Scan(); {
		p.answer(p.obey(strings.Fields(lines.Text())))
	}
}

func (p *serviceProgram) answer(text string, err error) {
	if err != nil {
		fmt.Fprintln(p.out, "error", strings.ReplaceAll(err.Error(), "\n", "; "))
	} else {
		fmt.Fprintln(p.out, "ok", text)
	}
}

func (p *serviceProgram) handle(m direct.Message) {
	way := byBroker
	if m.Direct {
		way = directly
	}
	fmt.Fprintf(p.out, "got %s %s %s\n", way, m.Topic, m.Payload)
	time.Sleep(p.Delay)
}

func (p *serviceProgram) obey(words []string) (string, error) {
	ctx := context.Background()
	switch words[0] {
	case "subscribe":
		return "", p.client.Subscribe(ctx, words[1], p.handle)
	case "unsubscribe":
		return "", p.client.Unsubscribe(ctx, words[1])
	case "publish":
		return "", p.client.Publish(ctx, words[1], []byte(words[2]))
	case "retain":
		return "", p.client.PublishThroughBroker(ctx, direct.Message{Topic: words[1], Payload: []byte(words[2]), QoS: 1, Retain: true})
	case "count": // numbers up to the last word; a * in the topic stands for the number
		count, err := strconv.Atoi(words[2])
		for n := 0; n < count && err == nil; n++ {
			err = p.client.Publish(ctx, strings.ReplaceAll(words[1], "*", strconv.Itoa(n)), []byte(strconv.Itoa(n)))
		}
		return "", err
	case "stream":
		p.stream.Go(func() { p.publishUntilHalted(words[1]) })
		return "", nil
	case "halt":
		p.halting.Store(true)
		p.stream.Wait()
		return strconv.Itoa(p.streamed), p.failure
	case "close":
		return "", p.client.Close()
	}
	return "", errors.New("unknown command")
}

// publishUntilHalted is paced, so that it leaves the machine to the other tests.
func (p *serviceProgram) publishUntilHalted(topic string) {
	const most, burst = 200_000, 5
	for ; !p.halting.Load() && p.failure == nil && p.streamed < most; p.streamed++ {
		if p.failure = p.client.Publish(context.Background(), topic, []byte(strconv.Itoa(p.streamed))); p.streamed%burst == 0 {
			time.Sleep(2 * time.Millisecond)
		}
	}
}
