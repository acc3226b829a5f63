package admin_test

import (
	"testing"

	"github.com/vtmq/vtmq/internal/broker/admin"
	"github.com/vtmq/vtmq/internal/broker/brokertest"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestUndoAfterARestartReturnsRetainedValuesAndRunsOnce(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.Connect("device").Retain("old/x", "v")
	b.Make(brokertest.Forward("old/#", "new/#"))
	st.Equal(t, "values under the new name", served(t, b, "new/#"), 1)

	b = b.Restart()
	_, err := b.Admin.Undo(brokertest.Operator, 1)
	st.Must(t, err)
	wantRules(t, b)
	st.Equal(t, "values under the old and new names", []int{served(t, b, "old/#"), served(t, b, "new/#")}, []int{1, 0})
	if _, err := b.Admin.Undo(brokertest.Operator, 1); err == nil {
		t.Error("a change is undone twice")
	}
}

func TestAKickHasADryRunAndNoUndo(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	kicked, other := b.Connect("line1-a"), b.Connect("line2-a")
	target, dryRun := admin.KickTarget{Client: "line1-*"}, brokertest.Operator
	dryRun.DryRun = true
	_, _, err := b.Admin.Kick(dryRun, target)
	st.Must(t, err)
	st.Equal(t, "closed by the dry run", kicked.Link.Closed() != nil, false)

	result, _, err := b.Admin.Kick(brokertest.Operator, target)
	st.Must(t, err)
	st.Equal(t, "who is closed", []bool{kicked.Link.Closed() != nil, other.Link.Closed() != nil}, []bool{true, false})
	if _, err := b.Admin.Undo(brokertest.Operator, result.Number); err == nil {
		t.Error("a kick is undone")
	}
}
