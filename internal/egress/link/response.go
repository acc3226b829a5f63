package link

import (
	"cmp"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/wire"
)

// A responseTopic is a request's Response Topic, under its names here and at the remote.
type responseTopic struct{ local, remote string }

// renameResponse gives a message the Response Topic that rename returns, if it has one.
func renameResponse(m *message.Message, rename func(string) string) (before, after string) {
	if len(m.Properties) == 0 {
		return "", ""
	}
	properties := wire.ReadPassThrough(m.Properties)
	if before = properties.ResponseTopic; before == "" {
		return "", ""
	}
	if properties.ResponseTopic = cmp.Or(rename(before), before); properties.ResponseTopic != before {
		if encoded, err := properties.Encode(); err == nil {
			m.Properties = encoded
			return before, properties.ResponseTopic
		}
	}
	return before, before
}

// localizeResponse gives a message from the remote its local Response Topic. The echo of a
// request gets back the very name that the requester chose.
func (s *session) localizeResponse(m *message.Message, sent responseTopic) {
	renameResponse(m, func(name string) string {
		if name == sent.remote {
			return sent.local
		}
		return s.inbound.LocalName(name)
	})
}
