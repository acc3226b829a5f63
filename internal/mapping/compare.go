package mapping

import "github.com/itchyny/gojq"

// Equal is jq's ==, so the order of keys and the spelling of numbers do not count.
func (v Value) Equal(other Value) bool { return gojq.Compare(v.json, other.json) == 0 }
