package condition

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
)

// functions are all that a condition can call. The forms of each have one number of operands.
var functions = map[string][]form{
	"len":      {{stringKind | collectionKinds, 0, intKind, length}},
	"type":     {{jsonKinds, 0, stringKind, typeName}},
	"int":      {{numberKinds | stringKind, 0, numberKinds, toInt}},
	"float":    {{numberKinds | stringKind, 0, floatKind, toFloat}},
	"string":   {{numberKinds | stringKind | boolKind, 0, stringKind, toString}},
	"abs":      {{numberKinds, 0, numberKinds, absolute}},
	"ceil":     {{numberKinds, 0, numberKinds, rounding(math.Ceil)}},
	"floor":    {{numberKinds, 0, numberKinds, rounding(math.Floor)}},
	"round":    {{numberKinds, 0, numberKinds, rounding(math.Round)}},
	"min":      {{numberKinds, numberKinds, numberKinds, extreme(-1)}},
	"max":      {{numberKinds, numberKinds, numberKinds, extreme(1)}},
	"bitand":   {{intKind, intKind, intKind, bitAnd}},
	"lower":    {rewriting(strings.ToLower)},
	"upper":    {rewriting(strings.ToUpper)},
	"trim":     {rewriting(strings.TrimSpace)},
	"split":    {{stringKind, stringKind, piecesKind, split}},
	"date":     {{stringKind, 0, timeKind, parseDate}, {numberKinds, 0, timeKind, unixDate}},
	"duration": {{stringKind, 0, durationKind, parseDuration}},
}

func (c *compiler) function(node ast.Node, name string, arguments []ast.Node) (term, error) {
	forms := functions[name]
	switch {
	case name == "now" && len(arguments) == 0:
		return variables[name], nil
	case name == "timezone":
		return term{}, errZoneForm
	case forms == nil:
		return term{}, fmt.Errorf("the function %s is not allowed; use %s", excerpt(name), names(functions))
	case forms[0].right == 0 && len(arguments) != 1:
		return term{}, fmt.Errorf("%s takes one argument", name)
	case forms[0].right != 0 && len(arguments) != 2:
		return term{}, fmt.Errorf("%s takes two arguments", name)
	}
	return c.apply(node, named(name, forms...), arguments...)
}

func (c *compiler) call(node *ast.CallNode) (term, error) {
	switch callee := node.Callee.(type) {
	case *ast.IdentifierNode:
		return c.function(node, callee.Value, node.Arguments)
	case *ast.MemberNode:
		if name, ok := callee.Property.(*ast.StringNode); ok {
			method, err := c.method(name.Value, node.Arguments)
			if err != nil {
				return term{}, err
			}
			return c.apply(node, named(name.Value, method), callee.Node)
		}
	}
	return term{}, notAllowed("this call")
}

func (c *compiler) method(name string, arguments []ast.Node) (form, error) {
	method, known := methods[name]
	switch {
	case name == "In":
		return c.zone(arguments)
	case !known:
		return form{}, fmt.Errorf("the method %s is not allowed; times and durations have In, %s", excerpt(name), names(methods))
	case len(arguments) > 0:
		return form{}, fmt.Errorf("%s takes no arguments", name)
	}
	return method, nil
}

func names[T form | []form | term](table map[string]T) string {
	return strings.Join(slices.Sorted(maps.Keys(table)), ", ")
}

func rewriting(rewrite func(string) string) form {
	return form{stringKind, 0, stringKind, func(e *evaluation, text, _ value) (value, error) {
		if err := e.spendEach(len(text.s), 2); err != nil {
			return value{}, err
		}
		return stringValue(rewrite(text.s)), nil
	}}
}

func bitAnd(_ *evaluation, a, b value) (value, error) { return intValue(a.n & b.n), nil }

func toString(_ *evaluation, v, _ value) (value, error) {
	switch v.kind {
	case boolKind:
		return stringValue(strconv.FormatBool(v.n == 1)), nil
	case intKind:
		return stringValue(strconv.FormatInt(v.n, 10)), nil
	case floatKind:
		return stringValue(strconv.FormatFloat(v.float(), 'f', -1, 64)), nil
	}
	return v, nil
}

var typeNames = map[kind]string{
	nilKind: "nil", boolKind: "bool", intKind: "int", floatKind: "float",
	stringKind: "string", arrayKind: "array", objectKind: "map",
}

func typeName(_ *evaluation, v, _ value) (value, error) { return stringValue(typeNames[v.kind]), nil }
