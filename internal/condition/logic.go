package condition

import "github.com/expr-lang/expr/ast"

// A test is a term that must be true or false. It is false if it returns an error.
type test func(*evaluation) (bool, error)

func (t test) term() term {
	return term{kinds: boolKind, eval: func(e *evaluation) (value, error) {
		holds, err := t(e)
		return boolValue(holds), err
	}}
}

func (c *compiler) test(node ast.Node) (test, error) {
	t, err := c.term(node)
	if err != nil {
		return nil, err
	}
	at := &site{source: excerpt(node.String()), misuse: "expected a boolean, found %s"}
	if t.kinds&boolKind == 0 {
		return nil, &mismatch{site: at, left: t.kinds}
	}
	return func(e *evaluation) (bool, error) {
		v, err := t.eval(e)
		switch {
		case err != nil:
			return false, err
		case v.kind != boolKind:
			return false, &mismatch{site: at, left: v.kind}
		}
		return v.n == 1, nil
	}, nil
}

func (c *compiler) not(node *ast.UnaryNode) (term, error) {
	operand, err := c.test(node.Node)
	if err != nil {
		return term{}, err
	}
	return test(func(e *evaluation) (bool, error) {
		holds, err := operand(e)
		return !holds && err == nil, err
	}).term(), nil
}

// connective compiles || if decisive is true, and && if it is false. A side with the decisive
// value settles the answer even if the other cannot be evaluated, so their order does not matter.
func (c *compiler) connective(node *ast.BinaryNode, decisive bool) (term, error) {
	left, err := c.test(node.Left)
	if err != nil {
		return term{}, err
	}
	right, err := c.test(node.Right)
	if err != nil {
		return term{}, err
	}
	return test(func(e *evaluation) (bool, error) {
		a, leftErr := left(e)
		switch {
		case leftErr == nil && a == decisive:
			return a, nil
		case leftErr == nil:
			return right(e)
		case e.workLeft >= 0:
			if b, err := right(e); err == nil && b == decisive {
				return b, nil
			}
		}
		return false, leftErr
	}).term(), nil
}

func (c *compiler) pair(first, second ast.Node) (a, b term, err error) {
	if a, err = c.term(first); err == nil {
		b, err = c.term(second)
	}
	return a, b, err
}

func (c *compiler) fallback(node *ast.BinaryNode) (term, error) {
	left, right, err := c.pair(node.Left, node.Right)
	if err != nil {
		return term{}, err
	}
	return term{kinds: left.kinds&^nilKind | right.kinds, eval: func(e *evaluation) (value, error) {
		if v, err := left.eval(e); err != nil || v.kind != nilKind {
			return v, err
		}
		return right.eval(e)
	}}, nil
}

func (c *compiler) choice(node *ast.ConditionalNode) (term, error) {
	chooser, err := c.test(node.Cond)
	if err != nil {
		return term{}, err
	}
	then, otherwise, err := c.pair(node.Exp1, node.Exp2)
	if err != nil {
		return term{}, err
	}
	return term{kinds: then.kinds | otherwise.kinds, eval: func(e *evaluation) (value, error) {
		switch holds, err := chooser(e); {
		case err != nil:
			return value{}, err
		case holds:
			return then.eval(e)
		}
		return otherwise.eval(e)
	}}, nil
}

// oneOf compiles in with a list that is written out.
func (c *compiler) oneOf(node *ast.BinaryNode, list []ast.Node) (term, error) {
	wanted, err := c.term(node.Left)
	if err != nil {
		return term{}, err
	}
	members := make([]term, len(list))
	for i, member := range list {
		if members[i], err = c.term(member); err != nil {
			return term{}, err
		}
	}
	for _, member := range members {
		if !canEqual(wanted.kinds, member.kinds) {
			return term{}, &mismatch{&site{excerpt(node.String()), cannotCompare}, wanted.kinds, member.kinds}
		}
	}
	return test(func(e *evaluation) (bool, error) {
		a, err := wanted.eval(e)
		if err != nil {
			return false, err
		}
		for _, member := range members {
			b, err := member.eval(e)
			if err != nil {
				return false, err
			}
			if same, err := equal(e, a, b); same || err != nil {
				return same, err
			}
		}
		return false, nil
	}).term(), nil
}
