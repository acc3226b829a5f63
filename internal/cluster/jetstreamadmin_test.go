package cluster

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/storage"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func serverOptions(t *testing.T, name string, peers ...string) *Options {
	t.Helper()
	return &Options{
		Settings: Settings{Name: name, Listen: harness.NodeAddress(t), Peers: peers, Secret: "a test's secret"},
		Store:    storage.Options{Dir: t.TempDir()}, Log: slog.New(slog.DiscardHandler),
	}
}

func TestAnOnlyMemberOutlivesAJoinThatWasGivenUp(t *testing.T) {
	t.Parallel()
	open := func(o *Options) *network {
		n, err := openNetwork(o, memberRole(&o.Settings, savedRoster{}))
		st.Must(t, err)
		t.Cleanup(n.close)
		return n
	}
	options := serverOptions(t, "first")
	first := open(options)
	st.Eventually(t, "the first server leads alone", first.server.JetStreamIsLeader)
	joiner := open(serverOptions(t, "joiner", options.Settings.Listen))
	stray := joiner.server.Node()
	st.Eventually(t, "JetStream counts the joiner", func() bool {
		return slices.Contains(first.peers(), stray) && !first.metaRaft().MembershipChangeInProgress()
	})
	joiner.close()
	first.close()

	first = open(options)
	st.Equal(t, "the votes that JetStream needs", first.metaRaft().QuorumNeeded(), 2)
	st.Eventually(t, "the first server leads alone again", func() bool {
		first.electAlone()
		_ = first.removePeer(stray) // it fails until there is a leader
		return first.server.JetStreamIsLeader() && len(first.peers()) == 1
	})
}

func TestANodeDialsTheMembersThatItsPeersLeaveOut(t *testing.T) {
	t.Parallel()
	saved := savedRoster{roster: roster{Members: []rosterEntry{
		{Name: "a", Address: "a:1"}, {Name: "b", Address: "b:1"}, {Name: "c", Address: "c:1"}, {Name: "d", Address: "d:1", Joined: 2},
	}}}
	for what, c := range map[string]struct {
		settings Settings
		want     []string
	}{
		"a founder that lists the others": {Settings{Name: "a", Peers: []string{"relay:2", "relay:3"}}, []string{"relay:2", "relay:3", "d:1"}},
		"a founder that lists one":        {Settings{Name: "a", Peers: []string{"b:1"}}, []string{"b:1", "c:1", "d:1"}},
		"a node that has joined":          {Settings{Name: "d", Peers: []string{"gone:1", "gone:2", "gone:3"}}, []string{"gone:1", "gone:2", "gone:3", "a:1", "b:1", "c:1"}},
	} {
		if got := c.settings.routes(saved); !slices.Equal(got, c.want) {
			t.Errorf("%s dials %v, want %v", what, got, c.want)
		}
	}
}
