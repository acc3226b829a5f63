package condition

import (
	"cmp"
	"strings"
)

// An action computes an operation. With one operand, b is the zero value.
type action func(e *evaluation, a, b value) (value, error)

// A form is an operation on operands of certain kinds. With one operand, right is 0.
type form struct {
	left, right, result kind
	act                 action
}

func (f *form) takes(left, right kind) bool {
	return f.left&left != 0 && (f.right&right != 0 || f.right == 0)
}

// An operation is an operator, function or method. Its forms decide both what Compile refuses
// and what cannot be evaluated.
type operation struct {
	misuse string // see site
	forms  []form
	// admits, if set, is a further check for Compile alone.
	admits func(left, right kind) bool
}

func named(name string, forms ...form) operation {
	misuse := "cannot apply " + strings.ReplaceAll(name, "%", "%%") + " to %s"
	if forms[0].right != 0 {
		misuse += " and %s"
	}
	return operation{misuse: misuse, forms: forms}
}

var unaryOperators = map[string]operation{
	"-": named("-", form{numberKinds, 0, numberKinds, negate}),
	"+": named("+", form{numberKinds, 0, numberKinds, toNumber}),
}

var binaryOperators = map[string]operation{
	"==": equality(true),
	"!=": equality(false),
	"<":  ordering(-1, -1),
	"<=": ordering(-1, 0),
	">":  ordering(1, 1),
	">=": ordering(0, 1),
	"in": membership,

	"+": named("+",
		form{numberKinds, numberKinds, numberKinds, add},
		form{stringKind, stringKind, stringKind, join},
		timeArithmetic(timeKind, durationKind, timeKind, exactSum),
		timeArithmetic(durationKind, durationKind, durationKind, exactSum)),
	"-": named("-",
		form{numberKinds, numberKinds, numberKinds, subtract},
		timeArithmetic(timeKind, timeKind, durationKind, exactDifference),
		timeArithmetic(timeKind, durationKind, timeKind, exactDifference),
		timeArithmetic(durationKind, durationKind, durationKind, exactDifference)),
	"*":  named("*", form{numberKinds, numberKinds, numberKinds, multiply}),
	"/":  named("/", form{numberKinds, numberKinds, floatKind, divide}),
	"%":  named("%", form{numberKinds, numberKinds, numberKinds, remainder}),
	"**": named("**", form{numberKinds, numberKinds, floatKind, power}),
	"^":  named("^", form{numberKinds, numberKinds, floatKind, power}),

	"contains":   named("contains", form{stringKind, stringKind, boolKind, contains}),
	"startsWith": named("startsWith", affix(strings.HasPrefix)),
	"endsWith":   named("endsWith", affix(strings.HasSuffix)),
}

const cannotCompare = "cannot compare %s with %s"

// ordering holds if comparing its operands gives a result from least to most.
func ordering(least, most int) operation {
	within := func(order int) value { return boolValue(least <= order && order <= most) }
	numbers := func(_ *evaluation, a, b value) (value, error) { return within(compareNumbers(a, b)), nil }
	micros := func(_ *evaluation, a, b value) (value, error) { return within(cmp.Compare(a.n, b.n)), nil }
	texts := func(e *evaluation, a, b value) (value, error) {
		if err := e.spend(min(len(a.s), len(b.s))); err != nil {
			return value{}, err
		}
		return within(strings.Compare(a.s, b.s)), nil
	}
	return operation{misuse: cannotCompare, forms: []form{
		{numberKinds, numberKinds, boolKind, numbers},
		{stringKind, stringKind, boolKind, texts},
		{timeKind, timeKind, boolKind, micros},
		{durationKind, durationKind, boolKind, micros},
	}}
}

func equality(want bool) operation {
	compare := func(e *evaluation, a, b value) (value, error) {
		same, err := equal(e, a, b)
		return boolValue(same == want), err
	}
	return operation{misuse: cannotCompare, forms: []form{{allKinds, allKinds, boolKind, compare}}, admits: canEqual}
}

// equal finds values of different kinds unequal, so a missing field differs from all but nil.
func equal(e *evaluation, a, b value) (bool, error) {
	switch {
	case a.kind&numberKinds != 0 && b.kind&numberKinds != 0:
		return compareNumbers(a, b) == 0, nil
	case a.kind&collectionKinds != 0 && b.kind&collectionKinds != 0:
		return false, errCollections
	case a.kind != b.kind || len(a.s) != len(b.s):
		return false, nil
	}
	if err := e.spend(len(a.s)); err != nil {
		return false, err
	}
	return a.n == b.n && a.s == b.s, nil
}

// canEqual is false for a comparison that must be a mistake, such as qos == "1".
func canEqual(left, right kind) bool {
	return left == nilKind || right == nilKind || left&right&^(nilKind|collectionKinds) != 0 ||
		left&numberKinds != 0 && right&numberKinds != 0
}

func join(e *evaluation, a, b value) (value, error) {
	if err := e.spend(len(a.s) + len(b.s)); err != nil {
		return value{}, err
	}
	return stringValue(a.s + b.s), nil
}

// contains pays more for a long part, because a search can compare it at every offset.
func contains(e *evaluation, text, part value) (value, error) {
	if err := e.spendEach(max(len(text.s)-len(part.s)+1, 0), 1+len(part.s)/64); err != nil {
		return value{}, err
	}
	return boolValue(strings.Contains(text.s, part.s)), e.spend(min(len(text.s), len(part.s)))
}

func affix(has func(text, part string) bool) form {
	return form{stringKind, stringKind, boolKind, func(e *evaluation, text, part value) (value, error) {
		if err := e.spend(min(len(text.s), len(part.s))); err != nil {
			return value{}, err
		}
		return boolValue(has(text.s, part.s)), nil
	}}
}
