package retained

import (
	"github.com/vtmq/vtmq/internal/broker/delivery"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// AsPublished returns the name that some rules would map a value from, and its body in the shape of that name.
func AsPublished(rules *virtualtopic.Table, value *Value) (string, *storage.Body) {
	if name := usedName(rules, value, rules.Actual(value.Name)); name == value.PublishedAs {
		return name, value.PublishedBody()
	}
	return value.Name, value.Body
}

// InShapeOf is Mapped for one of the names of a value's topic. It counts nothing, and no lock is held.
func (v *Values) InShapeOf(value *Value, name string) (body *storage.Body, miss *delivery.Miss) {
	v.standingStill(func() {
		body, miss = v.Mapped(value, func(t virtualtopic.Topic) *virtualtopic.Mapping { return t.ShapeOf(name) })
	})
	return body, miss
}
