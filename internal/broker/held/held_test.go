package held_test

import (
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestHeldMessagesOutlastARestartAndComeBeforeNewerOnes(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	device := b.Connect("device")
	device.Send("$auto/walrus", "1", 1)
	device.Send("$auto/walrus", "2", 1)
	b = b.Restart()
	st.Equal(t, "held", b.Stats().Held, 2)

	device, app := b.Connect("device"), b.Connect("app").Listen("auto/walrus", 1)
	device.Send("auto/walrus", "3", 1)
	app.Link.Await(t, "auto/walrus 1", "auto/walrus 2", "auto/walrus 3")
	st.Eventually(t, "nothing is held", func() bool { return b.Stats().Held == 0 })
	st.Equal(t, "held after another restart", b.Restart().Stats().Held, 0)
}

func TestTheOldestGoPastTheLimitAndAllWithTheirTopic(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	device := b.Connect("device")
	for range brokertest.Meaning.MaxHeld + 3 {
		device.Send("$auto/walrus", "", 1)
	}
	_, _, err := b.Admin.Describe(brokertest.Operator, catalogue.DescribeRequest{Topic: "auto/walrus", Forget: true})
	st.Must(t, err)
	after := b.Stats()
	st.Equal(t, "held, and dropped for each reason",
		[3]int64{after.Held, after.Drops[message.DropQueueFull], after.Drops[message.DropNoSubscriber]}, [3]int64{0, 3, int64(brokertest.Meaning.MaxHeld)})
}
