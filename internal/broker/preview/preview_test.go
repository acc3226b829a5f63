package preview_test

import (
	"fmt"
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	"github.com/vtmq/vtmq/internal/broker/preview"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func TestADryRunSaysWhatAForwardWouldTouchAndChangesNothing(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	device := b.Connect("device")
	device.Retain("old/a", "older")
	device.Retain("new/a", "newer")
	device.Retain("old/b", "alone")
	b.Connect("logger").Listen("#", 0)

	request := brokertest.Operator
	request.DryRun = true
	result, err := b.Admin.ChangeRules(request, nil, []virtualtopic.Spec{brokertest.Forward("old/#", "new/#")})
	st.Must(t, err)
	st.Equal(t, "clients", result.Preview.Clients, []string{"logger"})
	st.Equal(t, "values", result.Preview.Retained, []preview.TouchedValue{
		{Topic: "old/a", To: "new/a", Effect: "is displaced, since the value there is newer", Clash: true},
		{Topic: "old/b", To: "new/b", Effect: "moves"},
	})
	st.Equal(t, "names", result.Preview.Names, []preview.NameChoice{{Client: "logger", Filter: "#", Rule: "r1", Gets: "old/#", Reason: virtualtopic.HeldFilter}})

	st.Equal(t, "rules", len(b.Inspect.Rules()), 0)
	b.Connect("reader").Listen("old/#", 0).Link.Await(t, "old/a older", "old/b alone")
}

func TestListsAreCutOffAndHaveEachItemOnce(t *testing.T) {
	p := preview.New()
	for i := range 4 * preview.MaxListed {
		p.Warn("%d", i/2)
	}
	st.Equal(t, "the last warning", p.Warnings[len(p.Warnings)-1], fmt.Sprint(preview.MaxListed-1))
}
