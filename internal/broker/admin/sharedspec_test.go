package admin_test

import (
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestTheHistoryKeepsNoCopyOfARuleInForce(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.Make(brokertest.Forward("old", "new"))
	for range 2 {
		st.Equal(t, "it is shared", b.Admin.History().Latest().Added[0].Spec == &b.Inspect.Rule("r1").Spec, true)
		b = b.Restart()
	}
}
