package webhook

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/vtmq/vtmq/internal/egress/push"
)

// An envelope is a member of a batch. It has what the headers of a lone message would say.
type envelope struct {
	ID      string          `json:"id"`
	Time    time.Time       `json:"time"`
	Topic   string          `json:"topic"`
	Client  string          `json:"client"`
	Payload json.RawMessage `json:"payload"`
}

// batchBody is a JSON array: of envelopes, or of the payloads alone if a map has shaped them.
func (w *Webhook) batchBody(batch []*push.Message) []byte {
	body := []byte{'['}
	for _, m := range batch {
		member := m.PayloadJSON()
		if w.rule.Map == "" {
			member, _ = json.Marshal(envelope{w.sender.ID(m), m.ArrivedAt(), m.Name, m.Arrival.Client, member}) // the payload is valid JSON
		}
		body = append(append(body, member...), ',')
	}
	return append(body[:len(body)-1], ']')
}

// batchID is the same for two batches exactly when they have the same members.
func (w *Webhook) batchID(batch []*push.Message) string {
	hash := sha256.New()
	for _, m := range batch {
		hash.Write([]byte(w.sender.ID(m)))
	}
	return fmt.Sprintf("batch_%x", hash.Sum(nil)[:16])
}
