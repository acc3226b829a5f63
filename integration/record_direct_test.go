package integration

import (
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestMessagesThatAreDeliveredDirectlyAreRecordedAndDrawn(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	b.MustCLI("record", "orders/#")
	worker, shop := embedService(t, b, serviceNamed("a"), orders), embedService(t, b, serviceNamed("shop"))
	b.Connect(h.Login{}).MustControl("traffic", "")
	shop.do("count", "orders/new", "100")
	h.Eventually(t, "all are delivered and recorded once", func() bool {
		return worker.count() == 100 && len(parseRecorded(t, b.MustCLI("replay", "orders/#"))) == 100
	})
	h.Eventually(t, "the publisher reports that they went directly", func() bool { return strings.Contains(b.MustCLI("clients"), "100 to a") })
	h.Contains(t, "traffic", b.MustCLI("traffic", "--json"), `"from":"topic:orders/new","to":"recording:r1 for 24h"`)
}
