package condition

import (
	"errors"
	"fmt"
	"math"
	"time"
	_ "time/tzdata" // so that a condition means the same on a host with no zone files

	"github.com/expr-lang/expr/ast"
)

// The zones that every condition has.
const (
	localZone = iota
	utcZone
)

// longestTime is more than any date or duration needs, and spares parsing a whole payload.
const longestTime = 64

var dateLayouts = []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z07:00", time.DateTime, time.DateOnly}

var methods = map[string]form{
	"Year":      timePart(time.Time.Year),
	"Month":     timePart(time.Time.Month),
	"Day":       timePart(time.Time.Day),
	"YearDay":   timePart(time.Time.YearDay),
	"Weekday":   timePart(time.Time.Weekday),
	"Hour":      timePart(time.Time.Hour),
	"Minute":    timePart(time.Time.Minute),
	"Second":    timePart(time.Time.Second),
	"Unix":      timePart(time.Time.Unix),
	"UnixMilli": timePart(time.Time.UnixMilli),
	"UTC":       inZone(utcZone),
	"Hours":     durationIn(time.Hour),
	"Minutes":   durationIn(time.Minute),
	"Seconds":   durationIn(time.Second),
}

func timePart[T ~int | ~int64](part func(time.Time) T) form {
	return form{timeKind, 0, intKind, func(e *evaluation, t, _ value) (value, error) {
		return intValue(part(t.time(e))), nil
	}}
}

func inZone(zone int) form {
	return form{timeKind, 0, timeKind, func(_ *evaluation, t, _ value) (value, error) {
		t.zone = uint16(zone)
		return t, nil
	}}
}

func durationIn(unit time.Duration) form {
	return form{durationKind, 0, floatKind, func(_ *evaluation, d, _ value) (value, error) {
		return floatValue(float64(d.n) / float64(unit.Microseconds()))
	}}
}

// timeArithmetic adds or subtracts times and durations.
func timeArithmetic(left, right, result kind, exact func(a, b int64) (int64, bool)) form {
	return form{left, right, result, func(_ *evaluation, a, b value) (value, error) {
		n, ok := exact(a.n, b.n)
		if !ok {
			return value{}, errOutOfRange
		}
		return value{kind: result, zone: a.zone, n: n}, nil
	}}
}

func parseDate(_ *evaluation, text, _ value) (value, error) {
	if len(text.s) <= longestTime {
		for _, layout := range dateLayouts {
			if t, err := time.Parse(layout, text.s); err == nil {
				return value{kind: timeKind, n: t.UnixMicro()}, nil
			}
		}
	}
	return value{}, errNotDate
}

func unixDate(_ *evaluation, seconds, _ value) (value, error) {
	micros := math.Round(seconds.float() * 1e6)
	if math.Abs(micros) >= 1<<63 {
		return value{}, errOutOfRange
	}
	return value{kind: timeKind, n: int64(micros)}, nil
}

func parseDuration(_ *evaluation, text, _ value) (value, error) {
	if len(text.s) <= longestTime {
		if d, err := time.ParseDuration(text.s); err == nil {
			return value{kind: durationKind, n: d.Microseconds()}, nil
		}
	}
	return value{}, errNotDuration
}

var errZoneForm = errors.New(`a time zone must be written out, as in now.In(timezone("Europe/Berlin"))`)

// zone compiles the argument of In. It must be constant, because loading a zone reads a file.
func (c *compiler) zone(arguments []ast.Node) (form, error) {
	if len(arguments) != 1 {
		return form{}, errZoneForm
	}
	call, ok := arguments[0].(*ast.BuiltinNode)
	if !ok || call.Name != "timezone" || len(call.Arguments) != 1 {
		return form{}, errZoneForm
	}
	name, ok := call.Arguments[0].(*ast.StringNode)
	if !ok {
		return form{}, errZoneForm
	}
	location, err := time.LoadLocation(name.Value)
	if err != nil {
		return form{}, fmt.Errorf("unknown time zone %q", excerpt(name.Value))
	}
	c.zones = append(c.zones, location)
	return inZone(len(c.zones) - 1), nil
}
