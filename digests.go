package vtmq

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/vtmq/vtmq/internal/cluster"
	"github.com/vtmq/vtmq/internal/egress"
)

// digests lets the nodes of a cluster compare the settings that count only on the leader. It leaves out those
// that each node has for itself, and paths.
func (s *settings) digests() cluster.ConfigDigests {
	limits, semantic, remotes := s.Limits, s.Semantic, map[string]egress.Remote{}
	limits.MaxConnections, limits.ConnectTimeout, limits.MaxKeepalive, limits.MaxPayloadSize = 0, 0, 0, 0
	semantic.Model = "" // the model is compared by its files
	for name, loaded := range s.remotes {
		loaded.CA, loaded.Cert, loaded.Key = "", "", ""
		remotes[name] = loaded.Remote
	}
	return cluster.ConfigDigests{
		ACL: digest(s.policy.Grants()), Limits: digest(limits), Remotes: digest(remotes), Semantic: digest(semantic, s.Descriptions), Direct: digest(s.Direct),
	}
}

// digest is too short to tell a password by.
func digest(values ...any) string {
	data, _ := json.Marshal(values) // settings hold nothing that can fail
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:4])
}
