package retained_test

import (
	"testing"

	"github.com/vtmq/vtmq/internal/broker/brokertest"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestASecondRemovalLeavesAValueInTheShapeOfTheLatestProgram(t *testing.T) {
	t.Parallel()
	f, forward := newFixture(t), brokertest.Forward("old", "new")
	f.set("old", "1")
	forward.Map = ". + 10"
	f.remove(f.Make(forward).ID())
	st.Equal(t, "after the first removal", f.served("new"), []string{"new 11"})
	f.undo()
	forward.Map = ". + 20"
	f.remove(f.Make(forward).ID())
	st.Equal(t, "after the second", f.served("new"), []string{"new 21"})
}
