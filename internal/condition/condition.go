// Package condition compiles and tests the `when` of a rule or subscription.
//
// Conditions come from untrusted clients, and payloads may hold anything, so both the size of a
// condition and the cost of testing it are bounded, and no input causes a panic.
//
// The syntax is that of expr-lang/expr, whose parser is used. Its virtual machine is not: that
// reports a missing field by panicking, which is too slow for something that can happen on every
// message, and it does not meter the bytes that an operation reads. A condition is a tree of
// closures instead, and a construct that has no closure here is refused.
package condition

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
)

// The bounds of a condition.
const (
	maxLength      = 1024
	maxNodes       = 256
	maxPatternSize = 1000 // instructions, for all of its regular expressions together
)

// The bounds of one test.
const (
	maxPayload    = 1 << 20
	maxProperties = 64 << 10
	maxDepth      = 128
	maxWork       = 4 << 20 // in units of about one byte read or written
)

// A Condition is immutable, and safe for concurrent use.
type Condition struct {
	text       string
	root       test
	zones      []*time.Location
	readsTopic bool
}

// Compile checks a condition. An error is one line that names the cause.
func Compile(text string) (*Condition, error) {
	switch {
	case len(text) > maxLength:
		return nil, fmt.Errorf("a condition cannot be longer than %d bytes", maxLength)
	case strings.TrimSpace(text) == "":
		return nil, errors.New("a condition cannot be empty")
	}
	tree, err := parser.Parse(text)
	if err != nil {
		return nil, syntaxError(err)
	}
	c := compiler{zones: []*time.Location{localZone: time.Local, utcZone: time.UTC}}
	root, err := c.test(tree.Node)
	if err != nil {
		return nil, err
	}
	return &Condition{text: text, root: root, zones: c.zones, readsTopic: c.readsTopic}, nil
}

// String returns the text that was compiled.
func (c *Condition) String() string { return c.text }

// hints answer the parser's messages for the habits of SQL.
var hints = map[string]string{
	`unexpected token Operator("=")`:     "; compare with ==",
	`unexpected token Identifier("AND")`: "; write &&",
	`unexpected token Identifier("OR")`:  "; write ||",
}

func syntaxError(err error) error {
	if located, ok := errors.AsType[*file.Error](err); ok {
		return fmt.Errorf("syntax error at character %d: %s%s", located.From+1, excerpt(located.Message), hints[located.Message])
	}
	return fmt.Errorf("syntax error: %s", excerpt(err.Error()))
}
