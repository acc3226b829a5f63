package cluster

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/vtmq/vtmq/internal/wait"
)

// metaRaft returns the embedded server's part in the group of all JetStream's servers, or nil if it has none.
func (n *network) metaRaft() server.RaftNode {
	groups := n.raftGroups()
	if i := slices.IndexFunc(groups, func(group server.RaftNode) bool { return group.Group() == metaGroup }); i >= 0 {
		return groups[i]
	}
	return nil
}

// peers lists the Raft IDs of the servers that JetStream counts, as far as this one knows. It is empty with an existing NATS.
func (n *network) peers() []string {
	if meta := n.metaRaft(); meta != nil {
		return meta.PeerNames()
	}
	return nil
}

// removePeer proposes to take a server out of JetStream, and so out of the stream. If it is running, its JetStream stops.
func (n *network) removePeer(raftID string) error {
	if meta := n.metaRaft(); meta != nil && !meta.Leaderless() {
		return meta.ProposeRemovePeer(raftID)
	}
	return errors.New("JetStream has no leader")
}

// electAlone lets the server of a cluster's only member lead JetStream by itself. JetStream counts a node as soon as that
// begins to join, so one that gave up would otherwise leave it without a majority for good.
func (n *network) electAlone() {
	if meta := n.metaRaft(); meta != nil && meta.Leaderless() && meta.QuorumNeeded() > 1 {
		_, _, _ = meta.RescueQuorum(1) // the next tick tries again
	}
}

// snapshotAfterJoining makes a joined node's copy of the log one that can start without a leader. JetStream fetches the records from before
// a join outside its Raft log, and after a crash would ask a leader for them again, until its next snapshot some minutes later.
// With a majority of such copies, no leader could be elected. More of them can come just after the first, so it goes on for some ticks.
func (n *Node) snapshotAfterJoining() {
	isCurrent := func(group server.RaftNode) bool { return group.Group() != metaGroup && group.Current() }
	for ticks := 20; ticks > 0 && n.roster().Joined > 0 && wait.Sleep(n.ctx, tick, nil); {
		if slices.ContainsFunc(n.network.raftGroups(), isCurrent) {
			ticks--
			_ = n.network.server.JetStreamSnapshotStream(server.DEFAULT_GLOBAL_ACCOUNT, streamName) // it fails if nothing is new
		}
	}
}

// streamInfo uses the server's types, since those of the client leave out whether copies are being moved.
func (n *network) streamInfo() (*server.StreamInfo, error) {
	var response server.JSApiStreamInfoResponse
	err := cmp.Or(callJetStream(n.conn, fmt.Sprintf(server.JSApiStreamInfoT, streamName), server.JSApiStreamInfoRequest{}, &response), response.ToError())
	if err == nil && (response.StreamInfo == nil || response.Cluster == nil) {
		err = errors.New("JetStream does not say where the log's copies are")
	}
	return response.StreamInfo, err
}

func (n *network) updateStream(config server.StreamConfig) error {
	var response server.JSApiStreamUpdateResponse
	return cmp.Or(callJetStream(n.conn, fmt.Sprintf(server.JSApiStreamUpdateT, streamName), config, &response), response.ToError())
}

func callJetStream[Request, Response any](conn *nats.Conn, subject string, request Request, response *Response) error {
	data, err := json.Marshal(request)
	if err != nil {
		return err
	}
	answer, err := conn.Request(subject, data, 2*requestTimeout)
	if err != nil {
		return err
	}
	return json.Unmarshal(answer.Data, response)
}

// foundAlone makes a JetStream that has never run a group of one. NATS runs such a group, but would never start a new one
// with fewer than two. So this writes its file of peers: the group's size, and the number of other IDs that follow.
func foundAlone(storeDir string) error {
	dir := filepath.Join(storeDir, server.JetStreamStoreDir, server.DEFAULT_SYSTEM_ACCOUNT, "_js_", metaGroup)
	path := filepath.Join(dir, "peers.idx")
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return writeSyncedFile(path, binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, 1), 0))
}
