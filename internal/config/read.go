package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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

func parse(path, text string) (*Config, error) {
	c := Default()
	r := &reader{file: path, anchors: map[string]ast.Node{}, config: c}
	c.File, c.Storage.Dir = path, r.resolve(c.Storage.Dir)
	if err := r.document(text, func(body ast.Node) error { return r.decode(body, reflect.ValueOf(c).Elem(), "") }); err != nil {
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
