package retained

import (
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// EachTopic visits the names of each topic that has a value, the actual one first, and perhaps more than once.
// It reads no payload. The rules stand still during a visit.
func (v *Values) EachTopic(visit func(names []string)) {
	for _, value := range v.systemValues(virtualtopic.System + "/" + topic.Rest) {
		visit([]string{value.Name})
	}
	_ = v.EachStored(func(value *Value) bool { // an error has stopped the store
		visit(v.o.Rules.Names(value.Name))
		return false
	}, nil)
}
