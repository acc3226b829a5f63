package broker_test

import (
	"fmt"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestCloseLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	b := brokertest.Start(t)
	defer b.Stop()
	device, app := b.Connect("device"), b.Connect("app")
	for range 500 {
		device.Send("$me/violin", "", 1)
		device.Send("$auto/walrus", "", 1)
	}
	st.Equal(t, "held", b.Stats().Held, 1000)
	app.Listen("$find/violin/#", 1) // so held messages are being handed over when the broker closes
}

func TestANewSubscriberEndsOnTheLatestRetainedValue(t *testing.T) {
	t.Parallel()
	const last = 2000
	b := brokertest.Start(t)
	device, done := b.Connect("device"), make(chan struct{})
	go func() {
		defer close(done)
		for n := range last + 1 {
			device.Retain("t", fmt.Sprintf("%04d", n))
		}
	}()
	var links []*brokertest.Link
	for i := range 20 {
		links = append(links, b.Connect(fmt.Sprint("app", i)).Listen("t", 0).Link)
	}
	<-done
	for _, link := range links {
		st.Eventually(t, "the last value comes", func() bool { return slices.Contains(link.Messages(), fmt.Sprint("t ", last)) })
		if got := link.Messages(); !slices.IsSorted(got) || len(slices.Compact(slices.Clone(got))) != len(got) {
			t.Errorf("values came twice or out of order: %q", got)
		}
	}
}
