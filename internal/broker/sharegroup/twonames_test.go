package sharegroup_test

import (
	"testing"

	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestABacklogForTwoNamesOutlastsTheForwardBetweenThem(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.Make(brokertest.Forward("old/#", "new/#"))
	join := func(root string) *brokertest.Client {
		return b.ConnectWith(broker.ConnectRequest{ClientID: root, Expiry: 3600}, new(brokertest.Link))
	}
	for _, root := range []string{"old", "new"} {
		join(root).Listen("$share/g/"+root+"/#", 1).Close(broker.Disconnect{})
	}
	device := b.Connect("device")
	device.Send("old/x", "1", 1)
	device.Send("new/x", "2", 1)
	_, err := b.Admin.Undo(brokertest.Operator, 0)
	st.Must(t, err)
	onOld, onNew := join("old"), join("new")
	onOld.Link.Await(t, "old/x 1")
	onNew.Link.Await(t, "new/x 2")
}
