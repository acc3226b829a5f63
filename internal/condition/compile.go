package condition

import (
	"fmt"
	"time"

	"github.com/expr-lang/expr/ast"
)

// A term is a compiled part of a condition.
type term struct {
	eval     func(*evaluation) (value, error)
	kinds    kind // all that eval can return
	constant bool
}

func constant(v value) term {
	return term{kinds: v.kind, constant: true, eval: func(*evaluation) (value, error) { return v, nil }}
}

// A compiler turns one syntax tree into terms.
//
// The parser shares the middle of a < b < c between two nodes, so a tree can be exponentially
// larger than its text. Nodes are therefore counted as they are visited, and none is printed
// until all below it have been compiled.
type compiler struct {
	nodes, patternSize int
	zones              []*time.Location
	readsTopic         bool
}

func notAllowed(what string) error { return fmt.Errorf("%s is not allowed in a condition", what) }

func (c *compiler) term(node ast.Node) (term, error) {
	if c.nodes++; c.nodes > maxNodes {
		return term{}, fmt.Errorf("a condition cannot have more than %d parts", maxNodes)
	}
	switch n := node.(type) {
	case *ast.NilNode:
		return constant(value{kind: nilKind}), nil
	case *ast.BoolNode:
		return constant(boolValue(n.Value)), nil
	case *ast.IntegerNode:
		return constant(intValue(n.Value)), nil
	case *ast.FloatNode:
		v, err := floatValue(n.Value)
		return constant(v), err
	case *ast.StringNode:
		return constant(stringValue(n.Value)), nil
	case *ast.IdentifierNode:
		return c.variable(n.Value)
	case *ast.ChainNode:
		return c.term(n.Node)
	case *ast.MemberNode:
		if optional(n) {
			return c.apply(n, optionalIndexing, n.Node, n.Property)
		}
		return c.apply(n, indexing, n.Node, n.Property)
	case *ast.UnaryNode:
		if op, ok := unaryOperators[n.Operator]; ok {
			return c.apply(n, op, n.Node)
		}
		return c.not(n)
	case *ast.BinaryNode:
		return c.binary(n)
	case *ast.ConditionalNode:
		return c.choice(n)
	case *ast.BuiltinNode:
		return c.function(n, n.Name, n.Arguments)
	case *ast.CallNode:
		return c.call(n)
	case *ast.ArrayNode:
		return term{}, notAllowed("a list that does not follow in")
	case *ast.MapNode:
		return term{}, notAllowed("a map")
	case *ast.SliceNode:
		return term{}, notAllowed("a slice")
	case *ast.BytesNode:
		return term{}, notAllowed("a byte string")
	case *ast.VariableDeclaratorNode:
		return term{}, notAllowed("let")
	case *ast.SequenceNode:
		return term{}, notAllowed("a semicolon")
	}
	return term{}, notAllowed("this construct")
}

func (c *compiler) variable(name string) (term, error) {
	if name == "null" { // JSON's word for nil
		return constant(value{kind: nilKind}), nil
	}
	variable, ok := variables[name]
	if !ok {
		return term{}, fmt.Errorf("unknown variable %s; write payload.%[1]s for a JSON field, put a text in quotes, or use %s", excerpt(name), names(variables))
	}
	c.readsTopic = c.readsTopic || name == "topic"
	return variable, nil
}

func (c *compiler) binary(node *ast.BinaryNode) (term, error) {
	if list, ok := node.Right.(*ast.ArrayNode); ok && node.Operator == "in" {
		return c.oneOf(node, list.Nodes)
	}
	switch node.Operator {
	case "&&", "and":
		return c.connective(node, false)
	case "||", "or":
		return c.connective(node, true)
	case "??":
		return c.fallback(node)
	case "matches":
		return c.matches(node)
	case "..":
		return term{}, notAllowed("a range")
	}
	op, ok := binaryOperators[node.Operator]
	if !ok {
		return term{}, notAllowed("the operator " + node.Operator)
	}
	return c.apply(node, op, node.Left, node.Right)
}

// optional reports whether a path has ?. at this step or an earlier one.
func optional(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.ChainNode:
		return true
	case *ast.MemberNode:
		return n.Optional || optional(n.Node)
	}
	return false
}

// apply compiles an operation on one or two operands, and refuses it if no form can take them.
func (c *compiler) apply(node ast.Node, op operation, operands ...ast.Node) (term, error) {
	terms := [2]term{1: constant(value{})}
	for i, operand := range operands {
		var err error
		if terms[i], err = c.term(operand); err != nil {
			return term{}, err
		}
	}
	left, right := terms[0], terms[1]
	at := &site{source: excerpt(node.String()), misuse: op.misuse}
	var forms []form
	var result kind
	for _, f := range op.forms {
		if f.takes(left.kinds, right.kinds) {
			forms, result = append(forms, f), result|f.result
		}
	}
	if forms == nil || op.admits != nil && !op.admits(left.kinds, right.kinds) {
		return term{}, &mismatch{at, left.kinds, right.kinds}
	}
	applied := term{kinds: result, eval: dispatch(at, forms, left, right)}
	if left.constant && right.constant {
		v, err := applied.eval(&evaluation{condition: &Condition{zones: c.zones}, workLeft: maxWork})
		return constant(v), err
	}
	return applied, nil
}

func dispatch(at *site, forms []form, left, right term) func(*evaluation) (value, error) {
	return func(e *evaluation) (value, error) {
		a, err := left.eval(e)
		if err != nil {
			return value{}, err
		}
		b, err := right.eval(e)
		if err != nil {
			return value{}, err
		}
		for i := range forms {
			if f := &forms[i]; f.takes(a.kind, b.kind) {
				v, err := f.act(e, a, b)
				if err != nil {
					return value{}, &failure{at, err}
				}
				return v, nil
			}
		}
		return value{}, &mismatch{at, a.kind, b.kind}
	}
}
