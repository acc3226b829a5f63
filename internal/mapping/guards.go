package mapping

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"strings"

	"github.com/itchyny/gojq"
)

const (
	// maxValue is the largest value that one step may read or make. It leaves room for any payload.
	maxValue = 16 << 20
	// maxItems is the longest array that one step may make. No payload holds a longer one.
	maxItems = MaxInput / 2
	// maxWork is about how many bytes one step may compare, and maxSearchWork the same for a search, whose estimate is higher.
	maxWork, maxSearchWork = 16 << 20, 128 << 20
	// slowNumberWork is the cost of reading a number with many digits or an extreme exponent.
	slowNumberWork = 2048
	maxOrder       = 10_000
)

var (
	errValueTooLarge = fmt.Errorf("a value in the program is larger than %d MiB", maxValue>>20)
	errTooManyItems  = fmt.Errorf("an array in the program would have more than %d items", maxItems)
	errTooMuchWork   = fmt.Errorf("the program has more to add, compare or sort than it can in %s", maxTime)
)

// guards are the functions that the replacements call. Each passes its input on, or fails.
// A value of the wrong type passes, so that the builtin can give its own error.
var guards = []gojq.CompilerOption{
	guard("_guard_size", 0, func(v any, _ []any) error { _, err := weigh(v); return err }),
	guard("_guard_length", 0, func(v any, _ []any) error { return checkLength(v) }),
	guard("_guard_digits", 0, func(v any, _ []any) error { return checkDigits(v) }),
	guard("_guard_numbers", 0, func(v any, _ []any) error { return checkPasses(v, 1) }),
	guard("_guard_sort", 0, func(v any, _ []any) error { return checkPasses(v, bits.Len(uint(len(items(v))))) }),
	guard("_guard_order", 0, func(v any, _ []any) error { return checkOrder(v) }),
	guard("_guard_path", 0, func(v any, _ []any) error { return checkPath(items(v)) }),
	guard("_guard_transpose", 0, func(v any, _ []any) error { return checkTranspose(items(v)) }),
	guard("_guard_join", 1, func(v any, x []any) error { return checkJoin(v, x[0]) }),
	guard("_guard_pair", 2, func(_ any, x []any) error { return checkPair(x[0], x[1]) }),
	guard("_guard_search", 2, func(_ any, x []any) error { return checkSearch(x[0], x[1]) }),
	guard("_guard_product", 2, func(_ any, x []any) error { return checkProduct(x[0], x[1]) }),
	gojq.WithFunction("_is_integer", 0, 0, func(v any, _ []any) any { return isInteger(v) }),
}

func guard(name string, arity int, check func(input any, arguments []any) error) gojq.CompilerOption {
	return gojq.WithFunction(name, arity, arity, func(input any, arguments []any) any {
		if err := check(input, arguments); err != nil {
			return err
		}
		return input
	})
}

func items(v any) []any {
	array, _ := v.([]any)
	return array
}

func isCollection(v any) bool {
	switch v.(type) {
	case []any, map[string]any:
		return true
	}
	return false
}

func isInteger(v any) bool {
	switch v := v.(type) {
	case int, *big.Int:
		return true
	case json.Number:
		return !strings.ContainsAny(string(v), ".eE")
	}
	return false
}

// weigh measures a value that a builtin is about to read in full.
func weigh(v any) (meter, error) {
	m := meter{limit: maxValue}
	if err := m.measure(v, 0); m.bytes > m.limit {
		return m, errValueTooLarge
	} else if err != nil {
		return m, fmt.Errorf("a value in the program %w", err)
	}
	return m, nil
}

// work is the cost of comparing all that was measured once.
func (m *meter) work() int64 { return int64(m.bytes) + int64(m.slowNumbers)*slowNumberWork }

// checkPasses is for a builtin that compares or adds each part of a value some number of times.
func checkPasses(v any, passes int) error {
	m, err := weigh(v)
	if err == nil && m.work()*int64(passes) > maxWork {
		return errTooMuchWork
	}
	return err
}

// checkPair is for a comparison, which ends with the smaller of its operands.
func checkPair(l, r any) error {
	if !isCollection(l) || !isCollection(r) || checkPasses(r, 1) == nil {
		return nil
	}
	return checkPasses(l, 1)
}

// checkSearch is for a builtin that may compare each part of one value with each part of another.
func checkSearch(l, r any) error {
	if !isCollection(l) && !isCollection(r) {
		return checkTexts(l, r)
	}
	left, err := weigh(l)
	if err != nil {
		return err
	}
	right, err := weigh(r)
	if err == nil && int64(left.values)*right.work()+int64(right.values)*left.work() > maxSearchWork {
		return errTooMuchWork
	}
	return err
}

// checkTexts is for a search of one text for another, which may compare all of the shorter at each place.
func checkTexts(l, r any) error {
	const usualPart = 64 // bytes, which are compared in one go
	left, _ := l.(string)
	right, _ := r.(string)
	shorter, longer := int64(min(len(left), len(right))), int64(max(len(left), len(right)))
	if (longer-shorter)*shorter/usualPart > maxSearchWork {
		return errTooMuchWork
	}
	return nil
}

// checkOrder is for the Bessel functions, which take a step for each order.
func checkOrder(v any) error {
	if order, _ := gojq.ToFloat64(v); math.Abs(order) > maxOrder {
		return fmt.Errorf("jn and yn take an order of at most %d", maxOrder)
	}
	return nil
}

func checkLength(v any) error {
	if text, _ := v.(string); len(text) > maxValue {
		return errValueTooLarge
	} else if len(items(v)) > maxItems {
		return errTooManyItems
	}
	return nil
}

func checkDigits(v any) error {
	if text, _ := v.(string); isLongNumber(text) {
		return fmt.Errorf("the text for tonumber %w", errLongNumber)
	}
	return nil
}

// checkProduct is for *, which also repeats a string and merges objects.
func checkProduct(l, r any) error {
	for _, pair := range [][2]any{{l, r}, {r, l}} {
		switch v := pair[0].(type) {
		case string:
			if times, _ := gojq.ToFloat64(pair[1]); times*float64(len(v)) > maxValue {
				return errValueTooLarge
			}
		case *big.Int:
			if v.BitLen() > maxDigits*10/3 { // a digit holds a little less than 10/3 bits
				return fmt.Errorf("a multiplication %w", errLongNumber)
			}
		case map[string]any:
			return checkPair(l, r)
		}
	}
	return nil
}

// checkPath is for an assignment, which fills an array with nulls up to each index in its path.
func checkPath(path []any) error {
	room := maxItems
	for _, key := range path {
		index, _ := gojq.ToInt(key)
		if index >= room {
			return errTooManyItems
		}
		room -= max(index, 0)
	}
	return nil
}

func checkTranspose(rows []any) error {
	for _, row := range rows {
		if len(items(row)) > maxItems/len(rows) {
			return errTooManyItems
		}
	}
	return nil
}

func checkJoin(v, separator any) error {
	m, err := weigh(v)
	if text, _ := separator.(string); err == nil && int64(m.values-2)*int64(len(text)) > maxValue {
		return errValueTooLarge
	}
	return err
}
