package mapping

import (
	"fmt"
	"io"
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// maxPattern is the longest regular expression, in bytes, and maxPatternSize the largest, in compiled instructions.
	maxPattern, maxPatternSize = 4 << 10, 10_000
	maxMatches                 = 100_000
	// maxMatchWork bounds the characters that one search reads, times the size of its pattern.
	maxMatchWork = 64 << 20
	// maxKeptPatterns bounds the sizes of a program's patterns together. Each counts as at least minKeptPattern.
	maxKeptPatterns, minKeptPattern = 100_000, 100
)

var (
	errLongPattern    = fmt.Errorf("a regular expression is longer than %d bytes, or repeats more than %d characters", maxPattern, maxPatternSize)
	errTooManyMatches = fmt.Errorf("a regular expression has more than %d matches and groups", maxMatches)
	errLongMatch      = fmt.Errorf("a regular expression has more to search than it can in %s", maxTime)
)

// patterns has the regular expressions that one compiled program has used. gojq keeps them too, for as long as that program.
type patterns struct {
	known sync.Map // of *pattern, by its text with its flags
	size  atomic.Int64
}

type pattern struct {
	*regexp.Regexp
	size int
}

func (p *patterns) areTooMany() bool { return p.size.Load() > maxKeptPatterns }

// countMatches is the jq function _count_matches(expression; flags). It gives no fewer than the matches in its
// input, or fails if finding them is too much work. It leaves a bad argument to the builtin, which has its own error.
func (p *patterns) countMatches(input any, arguments []any) any {
	if pair := items(arguments[0]); len(pair) > 0 {
		arguments = []any{pair[0], pair[min(1, len(pair)-1)]}
	}
	text, _ := input.(string)
	expression, _ := arguments[0].(string)
	flags, _ := arguments[1].(string)
	found, err := p.find(expression, flags)
	if err != nil {
		return err
	} else if found == nil {
		return 0
	}
	matches, err := found.count(text, strings.Contains(flags, "g"))
	if err != nil {
		return err
	}
	return matches
}

// find returns nil for an expression that does not compile.
func (p *patterns) find(expression, flags string) (*pattern, error) {
	if len(expression) > maxPattern {
		return nil, errLongPattern
	}
	if strings.Contains(flags, "i") {
		expression = "(?i)" + expression
	}
	if strings.Contains(flags, "m") {
		expression = "(?s)" + expression
	}
	if known, ok := p.known.Load(expression); ok {
		return known.(*pattern), nil
	}
	tree, invalid := syntax.Parse(expression, syntax.Perl)
	if invalid != nil {
		return nil, nil //nolint:nilerr // gojq reports it
	}
	size := sizeOf(tree)
	if size > maxPatternSize {
		return nil, errLongPattern
	}
	compiled := &pattern{regexp.MustCompile(strings.Clone(expression)), size}
	p.known.Store(compiled.String(), compiled)
	p.size.Add(int64(max(size, minKeptPattern)))
	return compiled, nil
}

// sizeOf is about how many instructions an expression compiles to.
func sizeOf(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, part := range tree.Sub {
		size += sizeOf(part)
	}
	return size * max(1, tree.Min, tree.Max)
}

// count searches a long text on a budget, since each search for a further match may read all that is left.
func (p *pattern) count(text string, all bool) (matches int, _ error) {
	most, mostMatches := 1, maxMatches/(1+p.NumSubexp())
	if all {
		most += len(text)
	}
	reader := budgetReader{budget: maxMatchWork / p.size}
	if most <= mostMatches && len(text) <= reader.budget/most {
		return most, nil
	}
	for at := 0; at <= len(text) && matches < most; matches++ {
		reader.Reset(text[at:])
		match := p.FindReaderIndex(&reader)
		switch {
		case reader.budget < 0:
			return 0, errLongMatch
		case match == nil:
			return matches, nil
		case matches == mostMatches:
			return 0, errTooManyMatches
		}
		at += max(match[1], 1)
	}
	return matches, nil
}

// A budgetReader ends early once it has given a number of characters.
type budgetReader struct {
	strings.Reader
	budget int
}

func (r *budgetReader) ReadRune() (rune, int, error) {
	if r.budget--; r.budget < 0 {
		return 0, 0, io.EOF
	}
	return r.Reader.ReadRune()
}
