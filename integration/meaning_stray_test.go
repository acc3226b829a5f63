package integration

import (
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

func TestAnAutoTopicIsConsideredOnlyWhenNoOtherFits(t *testing.T) {
	t.Parallel()
	const smoke = `{"smoke":true}`
	b := h.Start(t, h.Options{})
	op, device, sub := newCatalogueClient(t, b, h.Login{}), b.Connect(h.Login{}), b.Connect(h.Login{}).Subscribe(1, "#")
	device.Pub("$auto", smoke)
	device.Pub("$auto", violin)
	op.ask("describe", `{"topic":"safety/fire","open":true,"examples":[`+smoke+`]}`)
	device.Pub("$auto", smoke)
	device.Pub("$auto", violin)
	sub.Want("auto/smoke "+smoke, "auto/violin "+violin, "safety/fire "+smoke, "auto/violin "+violin)

	found := op.find(smoke)
	h.Equal(t, "what find chooses", found.Topic, "safety/fire")
	h.Equal(t, "candidates", len(found.Candidates), 2)
	h.Equal(t, "the first candidate", found.Candidates[0].Topic, "safety/fire")

	op.setOpen("safety/fire", false)
	device.Pub("$auto", smoke)
	sub.Want("auto/smoke " + smoke)
}
