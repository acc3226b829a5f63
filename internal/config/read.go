package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/vtmq/vtmq/internal/suggest"
)

const (
	maxFileSize = 64 << 20
	// maxNesting is far above the five levels that the layout has.
	maxNesting = 32
)

// Read reads a config file over the defaults.
func Read(path string) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := readText(path, file)
	if err != nil {
		return nil, err
	}
	return parse(path, text)
}

func readText(path string, file io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if len(text) > maxFileSize {
		return "", fmt.Errorf("%s: a config file cannot be larger than %d MiB", path, maxFileSize>>20)
	}
	return string(text), err
}

func newReader(path string) *reader {
	return &reader{file: path, anchors: map[string]ast.Node{}, homes: map[string]string{}}
}

func parse(path, text string) (*Config, error) {
	c, r := Default(), newReader(path)
	c.File, c.Storage.Dir = path, r.resolve(c.Storage.Dir)
	if err := r.document(text, r.top(c)); err != nil {
		return nil, err
	}
	c.environment = r.environment
	return c, nil
}

// document passes the file's one YAML document to set.
func (r *reader) document(text string, set setter) error {
	path := r.file
	// The parser counts CRLF as two lines inside comments.
	tokens := lexer.Tokenize(strings.ReplaceAll(text, "\r\n", "\n"))
	if err := cmp.Or(checkEncoding(path, text), checkNesting(path, tokens), checkTypos(path, tokens)); err != nil {
		return err
	}
	file, err := parser.Parse(tokens, 0)
	if fault, ok := errors.AsType[yaml.Error](err); ok && fault.GetToken() != nil {
		return cmp.Or[error](findHalfCurly(path, text), &mistake{file: path, line: fault.GetToken().Position.Line,
			err: fmt.Errorf("%s (in YAML, indent with spaces, and put quotes around text with * { # or a colon)", fault.GetMessage())})
	} else if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	documents := slices.DeleteFunc(file.Docs, func(d *ast.DocumentNode) bool {
		return d.Body == nil || d.Body.Type() == ast.DirectiveType || d.Body.Type() == ast.NullType
	})
	switch len(documents) {
	case 0:
		// As a failed download or a mistaken > leaves it.
		return fmt.Errorf("%s: the file is empty, or has only comments; if that is meant, write in it: rules: []", path)
	case 1:
		return r.at(documents[0].Body, "", set(documents[0].Body))
	}
	return r.at(documents[1].Body, "", errors.New("the file holds a second YAML document; remove the ---"))
}

// checkNesting spares the parser a depth at which it takes quadratic time and memory.
func checkNesting(path string, tokens token.Tokens) error {
	depth := 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			depth++
		case token.SequenceEndType, token.MappingEndType:
			depth--
		}
		if depth > maxNesting || t.Type == token.SequenceEntryType && t.Position.Column > 8*maxNesting {
			return &mistake{file: path, line: t.Position.Line, err: errors.New("it is nested too deeply")}
		}
	}
	return nil
}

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

// A reader walks the YAML tree of one file.
type reader struct {
	file    string
	anchors map[string]ast.Node
	homes   map[string]string // the section of each key that has one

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

func (r *reader) section(name string, known keys) setter {
	for key := range known {
		r.homes[key] = name
	}
	return r.mapping(known)
}

func (r *reader) mapping(known keys) setter {
	return func(node ast.Node) error {
		pairs, err := r.pairs(node)
		for _, pair := range pairs {
			key := keyOf(pair)
			set := known[key]
			if home := r.homes[key]; set == nil && home != "" {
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
