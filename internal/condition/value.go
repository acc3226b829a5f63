package condition

import (
	"math"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/jsonindex"
)

// A kind is the type of a value. Each is one bit, so a kind can also be the set of types that
// part of a condition may turn out to have.
type kind uint16

const (
	nilKind    = kind(jsonindex.Null)
	boolKind   = kind(jsonindex.Bool)
	intKind    = kind(jsonindex.Int)
	floatKind  = kind(jsonindex.Float)
	stringKind = kind(jsonindex.String)
	arrayKind  = kind(jsonindex.Array)
	objectKind = kind(jsonindex.Object)
)

const (
	timeKind = objectKind << (iota + 1)
	durationKind
	propsKind
	piecesKind // the result of split

	numberKinds     = intKind | floatKind
	jsonKinds       = nilKind | boolKind | numberKinds | stringKind | arrayKind | objectKind
	collectionKinds = arrayKind | objectKind | propsKind | piecesKind
	allKinds        = piecesKind<<1 - 1
)

var kindNames = []struct {
	kinds kind
	name  string
}{
	{boolKind, "a boolean"},
	{numberKinds, "a number"},
	{stringKind, "a string"},
	{arrayKind | piecesKind, "an array"},
	{objectKind | propsKind, "an object"},
	{timeKind, "a time"},
	{durationKind, "a duration"},
}

func (k kind) String() string {
	switch {
	case k == nilKind:
		return "a missing value"
	case k&jsonKinds|nilKind == jsonKinds:
		return "a JSON value"
	}
	var names []string
	for _, entry := range kindNames {
		if k&entry.kinds != 0 {
			names = append(names, entry.name)
		}
	}
	return strings.Join(names, " or ")
}

// A value fits in four words, so that it is passed in registers and never allocated.
type value struct {
	kind kind
	zone uint16 // of a time: an index into Condition.zones
	// n is an integer, the bits of a float, 1 for true, the microseconds of a time or duration,
	// the token of an array or object, or the separator of pieces.
	n int64
	s string
}

func stringValue(s string) value { return value{kind: stringKind, s: s} }

func intValue[T ~int | ~int64 | ~uint8](n T) value { return value{kind: intKind, n: int64(n)} }

func boolValue(b bool) value {
	if b {
		return value{kind: boolKind, n: 1}
	}
	return value{kind: boolKind}
}

// floatValue admits neither NaN nor an infinity, so that all numbers are ordered.
func floatValue(f float64) (value, error) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return value{}, errOutOfRange
	}
	return value{kind: floatKind, n: int64(math.Float64bits(f))}, nil
}

func (v value) float() float64 {
	if v.kind == intKind {
		return float64(v.n)
	}
	return math.Float64frombits(uint64(v.n))
}

func (v value) time(e *evaluation) time.Time {
	return time.UnixMicro(v.n).In(e.condition.zones[v.zone])
}
