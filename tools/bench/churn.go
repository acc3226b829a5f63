package bench

import (
	"context"
	"strconv"
	"time"

	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/tools/client"
)

// churn has one of dialers goroutines take its part of the shape's short connections, until ctx ends.
// One that falls behind catches up, so the rate holds unless the broker cannot keep it.
func (l *load) churn(ctx context.Context, first int) error {
	began, gap := time.Now(), time.Second/time.Duration(l.shape.Churn)
	for n := first; wait.Sleep(ctx, time.Until(began.Add(time.Duration(n)*gap)), nil); n += dialers {
		if err := l.subscribeAndLeave(ctx, n); err != nil && ctx.Err() == nil {
			return err
		}
		l.churned.Add(1)
	}
	return nil
}

func (l *load) subscribeAndLeave(ctx context.Context, n int) error {
	c, err := client.Connect(ctx, l.server, l.cleanSession("v", n))
	if err != nil {
		return err
	}
	defer c.Disconnect(client.DisconnectTimeout)
	return c.Subscribe(ctx, l.topic("churn/"+strconv.Itoa(n)+"/#"), 0)
}
