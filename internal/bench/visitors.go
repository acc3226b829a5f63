package bench

import (
	"context"
	"strconv"
	"time"
)

// visit has one of dialers goroutines take its part of the shape's visitors, until ctx ends.
// One that falls behind catches up, so the rate holds unless the broker cannot keep it.
func (l *load) visit(ctx context.Context, first int) error {
	began, gap := time.Now(), time.Second/time.Duration(l.shape.Visitors)
	for n := first; ; n += dialers {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Until(began.Add(time.Duration(n) * gap))):
		}
		if err := l.visitOnce(ctx, n); err != nil && ctx.Err() == nil {
			return err
		}
		l.visits.Add(1)
	}
}

func (l *load) visitOnce(ctx context.Context, n int) error {
	c, err := connect(ctx, l.server, l.cleanSession("v", n), smallBuffer)
	if err != nil {
		return err
	}
	defer func() { c.disconnect(time.Now().Add(farewellTimeout)) }()
	return c.subscribe(ctx, l.topic("visitor/"+strconv.Itoa(n)+"/#"), 0)
}
