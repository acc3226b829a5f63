package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"github.com/vtmq/vtmq/internal/suggest"
)

// A mistake is an error with its place in the file.
type mistake struct {
	file string
	line int
	key  string
	err  error
}

func (m *mistake) Error() string {
	if m.key == "" {
		return fmt.Sprintf("%s:%d: %v", m.file, m.line, m.err)
	}
	return fmt.Sprintf("%s:%d: %s: %v", m.file, m.line, m.key, m.err)
}

// A reader walks the YAML tree of one file. The library's own decoder, even in its strict mode, would read the password
// 0123 as 83 and an empty auth section as none, and its errors about a value do not have the line.
type reader struct {
	file    string
	anchors map[string]ast.Node
	config  *Config // nil for a file that has only rules

	environment environment
}

// A setter takes one value of the file.
type setter func(ast.Node) error

type keys map[string]setter

// at places an error at node, unless it has a place already, and puts key before its path.
func (r *reader) at(node ast.Node, key string, err error) error {
	if err == nil {
		return nil
	}
	m, placed := errors.AsType[*mistake](err)
	if !placed {
		m = &mistake{file: r.file, line: lineOf(node), err: r.environment.redact(err)}
	}
	m.key = strings.Trim(key+"."+m.key, ".")
	return m
}

func lineOf(node ast.Node) int { return node.GetToken().Position.Line }

func keyOf(pair *ast.MappingValueNode) string { return pair.Key.GetToken().Value }

func (r *reader) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(r.file), path)
}

// value looks through anchors and aliases.
func (r *reader) value(node ast.Node) ast.Node {
	switch n := node.(type) {
	case *ast.AnchorNode:
		r.anchors[n.Name.GetToken().Value] = n.Value
		return n.Value
	case *ast.AliasNode:
		if target := r.anchors[n.Value.GetToken().Value]; target != nil {
			return target
		}
	}
	return node
}

func (r *reader) pairs(node ast.Node) ([]*ast.MappingValueNode, error) {
	switch n := r.value(node).(type) {
	case *ast.MappingNode:
		return n.Values, nil
	case *ast.MappingValueNode:
		return []*ast.MappingValueNode{n}, nil
	case *ast.NullNode:
		return nil, nil
	}
	return nil, errors.New("it must be keys with values, each written 'key: value'")
}

func (r *reader) eachPair(node ast.Node, each func(*ast.MappingValueNode) error) error {
	pairs, err := r.pairs(node)
	for _, pair := range pairs {
		if err := each(pair); err != nil {
			return err
		}
	}
	return err
}

func (r *reader) mapping(node ast.Node, known keys) error {
	var previous string
	return r.eachPair(node, func(pair *ast.MappingValueNode) error {
		switch key := keyOf(pair); {
		case known[key] != nil:
			previous = key
			return r.at(pair.Key, key, known[key](pair.Value))
		case previous != "" && followsComma(pair): // this may be the rest of a password, so it is not shown
			return r.at(pair.Key, previous, errors.New("what follows its comma is not a key with a value (text with a comma needs quotes)"))
		case sectionOf[key] != "" && r.config != nil:
			return r.at(pair.Key, "", fmt.Errorf("unknown key %q here; it belongs under %s", key, sectionOf[key]))
		default:
			return r.at(pair.Key, "", suggest.Unknown("key", key, slices.Sorted(maps.Keys(known))))
		}
	})
}

// followsComma reports whether a pair in braces looks like the rest of the value before it: it has
// no colon, or no space after the comma.
func followsComma(pair *ast.MappingValueNode) bool {
	comma, key := pair.CollectEntry, pair.Key.GetToken()
	return comma != nil && (pair.Start == key || key.Position.Line == comma.Position.Line && key.Position.Column == comma.Position.Column+1)
}

func (r *reader) sequence(node ast.Node, each setter) error {
	switch n := r.value(node).(type) {
	case *ast.NullNode:
		return nil
	case *ast.SequenceNode:
		for _, item := range n.Values {
			if err := each(item); err != nil {
				return r.at(item, "", err)
			}
		}
		return nil
	}
	return errors.New("it must be a list, with '- ' before each item")
}

// scalar returns a value as it was written, so that the client ID 007 stays 007,
// but with the environment variables that it names filled in.
func (r *reader) scalar(node ast.Node) (string, error) {
	switch n := r.value(node).(type) {
	case *ast.NullNode:
		return "", errors.New("it has no value (text that starts with # needs quotes)")
	case *ast.AliasNode:
		return "", errors.New("text that starts with * needs quotes")
	case *ast.LiteralNode:
		return r.environment.expand(strings.TrimSpace(n.Value.Value))
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		return r.environment.expand(n.GetToken().Value)
	}
	return "", errors.New("it must be a single value (text that starts with { or [ needs quotes)")
}

// texts takes one text or a list, each of the form that the tag names.
func (r *reader) texts(node ast.Node, into *[]string, tag reflect.StructTag) error {
	one := func(node ast.Node) error {
		text, err := r.scalar(node)
		*into = append(*into, text)
		return cmp.Or(err, checkText(text, tag))
	}
	if r.value(node).Type() == ast.SequenceType {
		return r.sequence(node, one)
	}
	return one(node)
}

// namedValues reads a mapping of weights or headers as the CLI takes them: each a name, a separator and a value.
func (r *reader) namedValues(node ast.Node, separator string, into *[]string) error {
	return r.eachPair(node, func(pair *ast.MappingValueNode) error {
		value, badValue := r.scalar(pair.Value)
		name, badName := r.environment.expand(keyOf(pair))
		*into = append(*into, name+separator+value)
		return cmp.Or(badValue, badName)
	})
}
