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

// A reader walks the YAML tree of one file. The library's own decoder would read the client ID 007 as 7,
// and has no place for environment variables or for the line of a value that is out of bounds.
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

func (r *reader) mapping(known keys) setter {
	return func(node ast.Node) error {
		pairs, err := r.pairs(node)
		for _, pair := range pairs {
			key := keyOf(pair)
			set := known[key]
			if home := sectionOf[key]; set == nil && home != "" && r.config != nil {
				return r.at(pair.Key, "", fmt.Errorf("unknown key %q here; it belongs under %s", key, home))
			} else if set == nil {
				return r.at(pair.Key, "", suggest.Unknown("key", key, slices.Sorted(maps.Keys(known))))
			}
			if err := set(pair.Value); err != nil {
				return r.at(pair.Key, key, err)
			}
		}
		return err
	}
}

func (r *reader) sequence(each setter) setter {
	return func(node ast.Node) error {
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
}

// scalar passes on a value as it was written, so that the client ID 007 stays 007,
// but with the environment variables that it names filled in.
func (r *reader) scalar(set func(text string) error) setter {
	return func(node ast.Node) error {
		switch n := r.value(node).(type) {
		case *ast.NullNode:
			return errors.New("it has no value (text that starts with # needs quotes)")
		case *ast.AliasNode:
			return errors.New("text that starts with * needs quotes")
		case *ast.LiteralNode:
			return r.expanded(strings.TrimSpace(n.Value.Value), set)
		case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
			return r.expanded(n.GetToken().Value, set)
		}
		return errors.New("it must be a single value (text that starts with { or [ needs quotes)")
	}
}

func (r *reader) expanded(text string, set func(string) error) error {
	text, err := r.environment.expand(text)
	if err != nil {
		return err
	}
	return set(text)
}

// texts takes one text or a list, each of the form that the tag names.
func (r *reader) texts(into *[]string, tag reflect.StructTag) setter {
	one := r.scalar(func(text string) error {
		*into = append(*into, text)
		return checkText(text, tag)
	})
	return func(node ast.Node) error {
		if r.value(node).Type() == ast.SequenceType {
			return r.sequence(one)(node)
		}
		return one(node)
	}
}

// weights takes keys with numbers, and writes each as key=number.
func (r *reader) weights(into *[]string) setter {
	return func(node ast.Node) error {
		pairs, err := r.pairs(node)
		for _, pair := range pairs {
			err = cmp.Or(err, r.scalar(func(text string) error {
				return r.expanded(keyOf(pair), func(id string) error {
					*into = append(*into, id+"="+text)
					return nil
				})
			})(pair.Value))
		}
		return err
	}
}
