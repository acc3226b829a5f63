package admin_test

import (
	"errors"
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func setConfigRules(b *brokertest.Broker, specs ...virtualtopic.Spec) error {
	for i := range specs {
		specs[i].Owner = virtualtopic.ByConfig
	}
	return b.Admin.SetConfigRules(specs)
}

func TestOnlyTheConfigFileChangesItsRulesAndItChangesNoOthers(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.Make(brokertest.Forward("a", "b"))
	st.Must(t, setConfigRules(b, brokertest.Forward("c", "d")))
	if _, err := b.Admin.ChangeRules(brokertest.Operator, []string{"r2"}, nil); err == nil {
		t.Error("an operator removes a rule of the file")
	}
	err := setConfigRules(b, brokertest.Forward("e", "f"), brokertest.Forward("b", "a"))
	if _, ok := errors.AsType[*virtualtopic.SpecError](err); !ok {
		t.Errorf("a file that makes a loop got %v", err)
	}
	wantRules(t, b, " config", " operator")
	st.Must(t, setConfigRules(b))
	wantRules(t, b, " operator")
}

func TestASplitThatLeavesTheConfigFileFirstDeliversItsBacklog(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	st.Must(t, setConfigRules(b, brokertest.Split("t", map[string]float64{"a": 1})))
	b.Connect("device").Send("t", "waits", 1)
	st.Must(t, setConfigRules(b))
	st.Equal(t, "it drains", b.Inspect.Rules()[0].Draining, true)
	b.Connect("a").Listen("t", 0).Link.Await(t, "t waits")
	st.Eventually(t, "the split is gone", func() bool { return len(b.Inspect.Rules()) == 0 })
}
