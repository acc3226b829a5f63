package condition

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"

	"github.com/expr-lang/expr/ast"
)

// stepWork is the cost of one instruction of a pattern on one byte of text.
const stepWork = 4

// Parsing a range without regard to case visits each character in it, which takes milliseconds
// for a wide one. They are counted, generously, before the pattern is parsed.
const wideRangeSize = 250

var (
	ignoresCase = regexp.MustCompile(`\(\?[a-zA-Z]*i`)
	wideRange   = regexp.MustCompile(`-(\\x\{|[^\x00-\x{7ff}])`)
)

var errPatternTooLarge = fmt.Errorf("a condition's regular expressions cannot have more than %d instructions", maxPatternSize)

// matches compiles a regular expression. It must be constant, so that its cost is known.
func (c *compiler) matches(node *ast.BinaryNode) (term, error) {
	literal, ok := node.Right.(*ast.StringNode)
	if !ok {
		return term{}, errors.New("the pattern after matches must be a quoted string")
	}
	if ignoresCase.MatchString(literal.Value) {
		c.patternSize += wideRangeSize * len(wideRange.FindAllStringIndex(literal.Value, -1))
	}
	if c.patternSize > maxPatternSize {
		return term{}, errPatternTooLarge
	}
	tree, err := syntax.Parse(literal.Value, syntax.Perl)
	if err != nil {
		return term{}, errors.New(excerpt(err.Error()))
	}
	size := patternSize(tree)
	if c.patternSize += size; c.patternSize > maxPatternSize {
		return term{}, errPatternTooLarge
	}
	pattern, err := regexp.Compile(literal.Value)
	if err != nil {
		return term{}, errors.New(excerpt(err.Error()))
	}
	match := func(e *evaluation, text, _ value) (value, error) {
		if err := e.spendEach(len(text.s), size*stepWork); err != nil {
			return value{}, err
		}
		return boolValue(pattern.MatchString(text.s)), nil
	}
	return c.apply(node, named("matches", form{stringKind, 0, boolKind, match}), node.Left)
}

// patternSize estimates the instructions of a pattern without expanding its repeats. A large
// class such as \pL counts as several, for the memory that it takes.
func patternSize(re *syntax.Regexp) int {
	size := 1
	for _, sub := range re.Sub {
		size += patternSize(sub)
	}
	switch re.Op {
	case syntax.OpLiteral:
		size = len(re.Rune)
	case syntax.OpCharClass:
		size += len(re.Rune) / 128
	case syntax.OpRepeat:
		size *= max(re.Min, re.Max, 1)
	}
	return min(size, maxPatternSize+1)
}
