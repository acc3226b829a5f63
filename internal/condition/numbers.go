package condition

import (
	"cmp"
	"math"
	"strconv"
	"strings"
)

// longestNumber keeps a payload of digits from the slow path of strconv.ParseFloat.
const longestNumber = 400

// slowNumberWork is the cost of that path, which needs many digits or an extreme exponent.
const slowNumberWork = 8192

// parseNumber keeps an integer exact if it fits in 64 bits. With floatKind it does not try.
func (e *evaluation) parseNumber(text string, likely kind) (value, error) {
	if len(text) > longestNumber {
		return value{}, errOutOfRange
	}
	if likely == intKind {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return intValue(n), e.spend(len(text))
		}
	}
	f, err := strconv.ParseFloat(text, 64)
	work := 2 * len(text)
	if size := math.Abs(f); len(text) > 24 || size > 1e100 || size < 1e-100 && strings.ContainsAny(text, "eE") {
		work = slowNumberWork
	}
	if err := e.spend(work); err != nil {
		return value{}, err
	}
	if err != nil && f == 0 {
		return value{}, errNotNumber
	}
	return floatValue(f)
}

// compareNumbers is exact, even between a float and an integer that no float can hold.
func compareNumbers(a, b value) int {
	if a.kind == intKind && b.kind == intKind {
		return cmp.Compare(a.n, b.n)
	}
	x, y := a.float(), b.float()
	switch {
	case x != y || a.kind == b.kind:
		return cmp.Compare(x, y)
	case a.kind == floatKind:
		return -compareNumbers(b, a)
	case y >= 1<<63:
		return -1
	}
	return cmp.Compare(a.n, int64(y))
}

func exactSum(a, b int64) (sum int64, ok bool) {
	sum = a + b
	return sum, (sum > a) == (b > 0)
}

func exactDifference(a, b int64) (difference int64, ok bool) {
	difference = a - b
	return difference, (difference < a) == (b > 0)
}

func exactProduct(a, b int64) (product int64, ok bool) {
	product = a * b
	return product, a == 0 || product/a == b && (a != -1 || b != math.MinInt64)
}

// arithmetic keeps integers exact, and turns to floats where they would wrap around.
func arithmetic(exact func(a, b int64) (int64, bool), rounded func(a, b float64) float64) action {
	return func(_ *evaluation, a, b value) (value, error) {
		if a.kind == intKind && b.kind == intKind {
			if n, ok := exact(a.n, b.n); ok {
				return intValue(n), nil
			}
		}
		return floatValue(rounded(a.float(), b.float()))
	}
}

var (
	add      = arithmetic(exactSum, func(a, b float64) float64 { return a + b })
	subtract = arithmetic(exactDifference, func(a, b float64) float64 { return a - b })
	multiply = arithmetic(exactProduct, func(a, b float64) float64 { return a * b })
)

func divide(_ *evaluation, a, b value) (value, error) {
	if b.float() == 0 {
		return value{}, errDivisionByZero
	}
	return floatValue(a.float() / b.float())
}

func remainder(_ *evaluation, a, b value) (value, error) {
	switch {
	case b.float() == 0:
		return value{}, errDivisionByZero
	case a.kind == intKind && b.kind == intKind:
		return intValue(a.n % b.n), nil
	}
	return floatValue(math.Mod(a.float(), b.float()))
}

func power(_ *evaluation, a, b value) (value, error) {
	return floatValue(math.Pow(a.float(), b.float()))
}

func negate(e *evaluation, v, _ value) (value, error) { return subtract(e, intValue(0), v) }

func absolute(e *evaluation, v, _ value) (value, error) {
	if v.float() < 0 {
		return negate(e, v, v)
	}
	return v, nil
}

// extreme returns the lesser of two numbers for -1, and the greater for 1.
func extreme(sign int) action {
	return func(_ *evaluation, a, b value) (value, error) {
		if compareNumbers(b, a) == sign {
			return b, nil
		}
		return a, nil
	}
}

func rounding(round func(float64) float64) action {
	return func(_ *evaluation, v, _ value) (value, error) {
		if v.kind == intKind {
			return v, nil
		}
		whole := round(v.float())
		if math.Abs(whole) >= 1<<63 {
			return floatValue(whole)
		}
		return intValue(int64(whole)), nil
	}
}

var truncate = rounding(math.Trunc)

func toNumber(e *evaluation, v, _ value) (value, error) {
	if v.kind != stringKind {
		return v, nil
	}
	if err := e.spend(len(v.s)); err != nil {
		return value{}, err
	}
	if strings.Contains(v.s, ".") {
		return e.parseNumber(strings.TrimSpace(v.s), floatKind)
	}
	return e.parseNumber(strings.TrimSpace(v.s), intKind)
}

func toInt(e *evaluation, v, _ value) (value, error) {
	v, err := toNumber(e, v, v)
	if err != nil {
		return value{}, err
	}
	return truncate(e, v, v)
}

func toFloat(e *evaluation, v, _ value) (value, error) {
	v, err := toNumber(e, v, v)
	if err != nil {
		return value{}, err
	}
	return floatValue(v.float())
}
