package condition

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// The reasons why a condition cannot be evaluated. None quotes the message: whoever reads the
// error may have no right to it.
var (
	errNotJSON            = errors.New("the payload is not JSON")
	errTooDeep            = fmt.Errorf("the payload is nested more than %d deep", maxDepth)
	errPayloadTooLarge    = fmt.Errorf("the payload is larger than %d MiB", maxPayload>>20)
	errPropertiesTooLarge = fmt.Errorf("the properties are larger than %d KiB", maxProperties>>10)
	errTooCostly          = errors.New("the condition needs too much work for this message")
	errOutOfRange         = errors.New("a number is out of range")
	errDivisionByZero     = errors.New("division by zero")
	errNotNumber          = errors.New("the string is not a number")
	errNotDate            = errors.New("the string is not a date such as 2030-01-31T12:00:00Z")
	errNotDuration        = errors.New("the string is not a duration such as 90s or 1h30m")
	errSeparator          = errors.New("the separator must be one character")
	errCollections        = errors.New("arrays and objects cannot be compared")
)

// A site is the part of a condition that an error is about.
type site struct {
	source string
	// misuse is a format for operands of the wrong kinds, with one verb for each operand.
	misuse string
}

// A mismatch is an operand of the wrong kind. Like a failure, it is worded only when printed.
type mismatch struct {
	site        *site
	left, right kind // right is 0 if there is one operand
}

func (m *mismatch) Error() string {
	if m.right == 0 {
		return m.site.source + ": " + fmt.Sprintf(m.site.misuse, m.left)
	}
	return m.site.source + ": " + fmt.Sprintf(m.site.misuse, m.left, m.right)
}

type failure struct {
	site  *site
	cause error
}

func (f *failure) Error() string { return f.site.source + ": " + f.cause.Error() }
func (f *failure) Unwrap() error { return f.cause }

// excerpt makes part of a condition fit in a one-line error.
func excerpt(text string) string {
	const longest = 100
	runes := []rune(text)
	if len(runes) > longest {
		runes = append(runes[:longest], '…')
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, string(runes))
}
