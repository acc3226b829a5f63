package storagetest

import (
	"testing"

	"pgregory.net/rapid"
)

// Run tests a backend against the contract. newMedium is called for each test.
func Run(t *testing.T, newMedium func(T) Medium) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, *Fixture)
	}{
		{"sessions survive", sessionsSurvive},
		{"rules survive", rulesSurvive},
		{"retained values survive", retainedSurvive},
		{"known topics survive", topicsSurvive},
		{"held queues survive", heldSurvive},
		{"subqueues survive", subqueuesSurvive},
		{"a subqueue outlasts its session", subqueueOutlastsItsSession},
		{"rule counts survive", ruleCountsSurvive},
		{"remote sessions survive", remoteSessionsSurvive},
		{"the history survives", historySurvives},
		{"old names survive", oldNamesSurvive},
		{"the identity stays", identityStays},
		{"a move between queues is atomic", moveIsAtomic},
		{"IDs in store are not given out", idsAreFresh},
		{"parts of a deleted session are forgotten", strayPartsAreForgotten},
		{"entries survive", entriesSurvive},
		{"read from any position", readAnywhere},
		{"progress is saved", progressIsSaved},
		{"progress is clamped", progressIsClamped},
		{"delivered entries go after reopening", deliveredGoAfterReopening},
		{"drop", drop},
		{"orphan queues are removed", orphansAreRemoved},
		{"a shared body is stored once", sharedBodyIsStoredOnce},
		{"a dormant queue keeps only its own", dormantKeepsItsOwn},
		{"tickets", tickets},
		{"notify", notify},
		{"hold", hold},
		{"behind", behind},
		{"wait after close", waitAfterClose},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			test.run(t, NewFixture(t, newMedium(t)))
		})
	}
	t.Run("agrees with a model", func(t *testing.T) {
		t.Parallel()
		rapid.Check(t, func(t *rapid.T) { agreesWithModel(t, NewFixture(t, newMedium(t))) })
	})
}
