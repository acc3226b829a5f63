package mapping

import (
	"encoding/json"
	"fmt"
	"math/big"
	"strings"
	"time"
)

const (
	maxProgram = 16 << 10
	// MaxInput is the longest payload that is read, and MaxOutput about the most that all its results may take.
	MaxInput, MaxOutput = 4 << 20, 4 << 20
	// MaxResults is how many messages one rule may make of one.
	MaxResults = 1000
	maxDepth   = 200
	// maxDigits is the longest that a number may be written. The time to read one grows with the square of that.
	maxDigits = 1000
	maxTime   = 250 * time.Millisecond
	// maxSteps bounds the memory that an endless recursion can take within maxTime.
	maxSteps = 5_000_000
	// stepsBetweenChecks is few enough that a program which doubles a text cannot get far past maxTime.
	stepsBetweenChecks = 32
)

var (
	errTooSlow      = fmt.Errorf("the program ran for more than %s", maxTime)
	errTooManySteps = fmt.Errorf("the program took more than %d steps", maxSteps)
	errTooDeep      = fmt.Errorf("is nested more than %d deep", maxDepth)
	errTooLarge     = fmt.Errorf("is larger than %d MiB", MaxOutput>>20)
	errLongNumber   = fmt.Errorf("has a number of more than %d digits", maxDigits)

	closed = func() chan struct{} {
		c := make(chan struct{})
		close(c)
		return c
	}()
)

// A limiter is the context of one run. gojq calls Done before each step, so this needs no timer, which would
// cost more than most programs do.
type limiter struct {
	steps   int
	started time.Time
	err     error
}

func (l *limiter) Done() <-chan struct{} {
	switch l.steps++; {
	case l.err != nil:
		return closed
	case l.steps%stepsBetweenChecks != 0:
	case l.started.IsZero():
		l.started = time.Now()
	case l.steps > maxSteps:
		l.err = errTooManySteps
	case time.Since(l.started) > maxTime:
		l.err = errTooSlow
	}
	return nil
}

func (l *limiter) Err() error                { return l.err }
func (*limiter) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*limiter) Value(any) any               { return nil }

// A meter adds up the sizes of values.
type meter struct {
	limit                      int // of bytes
	bytes, values, slowNumbers int
}

// measure stops at the limit, since a value that shares its parts can be far larger as text than it is in memory.
func (m *meter) measure(value any, depth int) error {
	m.values++
	switch m.bytes++; v := value.(type) {
	case string:
		m.bytes += len(v)
	case json.Number:
		if m.bytes += len(v); isLongNumber(string(v)) {
			return errLongNumber
		} else if isSlowNumber(string(v)) {
			m.slowNumbers++
		}
	case *big.Int:
		m.bytes += v.BitLen() / 3
	case []any:
		for _, item := range v {
			if err := m.measureMember(item, depth); err != nil {
				return err
			}
		}
	case map[string]any:
		for key, member := range v {
			m.bytes += len(key) + len(`"":`)
			if err := m.measureMember(member, depth); err != nil {
				return err
			}
		}
	default:
		m.bytes += len("null")
	}
	if m.bytes > m.limit {
		return errTooLarge
	}
	return nil
}

func (m *meter) measureMember(member any, depth int) error {
	if depth == maxDepth {
		return errTooDeep
	}
	return m.measure(member, depth+1)
}

// isSlowNumber reports whether a number has so many digits, or so long an exponent, that it may take
// far longer to read than others do.
func isSlowNumber(text string) bool {
	e := max(strings.IndexByte(text, 'e'), strings.IndexByte(text, 'E'))
	return len(text) > 24 || e >= 0 && len(strings.TrimLeft(text[e+1:], "+-0")) > 2
}

// isLongNumber counts the digits of a number's fraction and exponent too.
func isLongNumber(text string) bool {
	if len(text) <= maxDigits {
		return false
	}
	digits := 0
	for i := 0; i < len(text) && digits <= maxDigits; i++ {
		if '0' <= text[i] && text[i] <= '9' {
			digits++
		}
	}
	return digits > maxDigits
}
