package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/tools/client"
)

const (
	// replyBuffer takes the IDs of all the rules that a shape makes.
	replyBuffer = 1 << 20
	// answerTimeout lets a slow broker make those rules.
	answerTimeout = time.Minute
)

// ask publishes on a connection of its own, and returns the next message on another topic that is not a retained one.
func (l *load) ask(ctx context.Context, topic string, payload []byte, answerTopic string) ([]byte, error) {
	options := l.cleanSession("ask", 0)
	options.Buffer, options.Timeout = replyBuffer, answerTimeout
	c, err := client.Connect(ctx, l.server, options)
	if err != nil {
		return nil, err
	}
	defer c.Disconnect(client.DisconnectTimeout)
	if err := c.Subscribe(ctx, answerTopic, 0); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = c.Conn.Close() })()
	c.Publish(topic, message.Message{Payload: payload})
	for {
		if answer, err := c.Receive(); err != nil {
			return nil, fmt.Errorf("%s (is it a vtmq broker?): %w", answerTopic, errors.Join(ctx.Err(), err))
		} else if !answer.Retain {
			return answer.Payload, nil
		}
	}
}

// command runs one of vtmq's, and returns the IDs of the rules that it has made.
func (l *load) command(ctx context.Context, name string, request []byte) (ruleIDs []string, err error) {
	answer, err := l.ask(ctx, "$ctrl/"+name, request, "$ctrl/reply")
	if err != nil {
		return nil, err
	}
	var reply struct {
		IDs   []string
		Error string
	}
	if err := json.Unmarshal(answer, &reply); err != nil {
		return nil, fmt.Errorf("the reply to %s: %w", name, err)
	}
	if reply.Error != "" {
		return nil, fmt.Errorf("%s: %s", name, reply.Error)
	}
	return reply.IDs, nil
}

// brokerReceived is the broker's own count of the messages that it has received. It is published
// only when it has changed, so this sends one message and waits for the next figure.
func (l *load) brokerReceived(ctx context.Context) (uint64, error) {
	answer, err := l.ask(ctx, l.topic("count"), nil, "$SYS/broker/publish/messages/received")
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(string(answer), 10, 64)
}
