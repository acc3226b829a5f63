package broker

import (
	"fmt"
	"testing"

	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

var forwardOld = virtualtopic.Spec{Kind: virtualtopic.Forward, Owner: virtualtopic.ByOperator, From: "old/#", To: []string{"new/#"}}

func TestAMoveHoldsUpAnOperatorsChangeButNoLearnedBind(t *testing.T) {
	b, _ := start(t, t.TempDir())
	finish, made := make(chan struct{}), make(chan error)
	b.editMu.Lock()
	b.moveInBackground(func() error { <-finish; return nil })
	b.editMu.Unlock()
	go func() {
		_, err := b.MakeRule(forwardOld)
		made <- err
	}()
	publish(t, connect(t, b, "device"), "$me/violin")
	wantRules(t, b, "device learned")
	close(finish)
	st.Must(t, <-made)
	wantRules(t, b, " operator", "device learned")
}

func TestAStartServesValuesThatAreStillMoving(t *testing.T) {
	const values = maxValuesAtStart + 1
	dir := t.TempDir()
	b, stop := start(t, dir)
	c := connect(t, b, "device")
	for n := range values {
		retain(t, c, fmt.Sprint("old/", n), "value")
	}
	// This is what a crash leaves if it comes just after the forward is stored.
	b.editMu.Lock()
	change, err := b.tryInPlace(virtualtopic.Edit{Make: []virtualtopic.Spec{forwardOld}})
	b.editMu.Unlock()
	st.Must(t, err)
	b.store.SaveRules(change)
	stop()

	_, stop = start(t, dir)
	stop() // this cuts the move short again
	b, _ = start(t, dir)
	retain(t, connect(t, b, "device"), fmt.Sprint("new/", values-1), "")
	st.Equal(t, "values served", len(served(b, "new/#")), values-1)
	_, err = b.ChangeRules(Order{Caller: Caller{Operator: true}}, []string{"r1"}, nil)
	st.Must(t, err)
	st.Equal(t, "values under each name", [2]int{len(served(b, "old/#")), len(served(b, "new/#"))}, [2]int{0, values - 1})
}
