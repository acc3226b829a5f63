package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/goccy/go-yaml/token"
)

// checkEncoding refuses the bytes that the parser would quietly replace.
func checkEncoding(path, text string) error {
	for i, line := range strings.Split(text, "\n") {
		if !utf8.ValidString(line) {
			return &mistake{file: path, line: i + 1, err: errors.New("this line is not UTF-8; save the file with that encoding")}
		}
	}
	return nil
}

// halfCurly matches a value that a straight quote opens and a curly one closes.
var halfCurly = regexp.MustCompile(`[:,\[-]\s*(?:"[^"“]*(”)|'[^'‘]*(’))\s*(?:[,}\]#]|$)`)

// findHalfCurly explains a file that does not parse, if such a value is in it. The parser notices only further on.
func findHalfCurly(path, text string) error {
	for i, line := range strings.Split(text, "\n") {
		if found := halfCurly.FindStringSubmatch(line); found != nil {
			return &mistake{file: path, line: i + 1, err: fmt.Errorf("the curly quote %s does not close a value; type a straight one in its place", found[1]+found[2])}
		}
	}
	return nil
}

// checkTypos refuses unquoted text that YAML would take, though not as its author meant it.
// Its errors do not quote the text, which may be a password.
func checkTypos(path string, tokens token.Tokens) error {
	var key string
	for _, t := range tokens {
		if t.Type != token.StringType || t.PreviousType() == token.LiteralType || t.PreviousType() == token.FoldedType {
			continue
		}
		err := checkUnquoted(t.Value)
		if t.NextType() == token.MappingValueType {
			key = t.Value
		} else if err == nil && isCutAtWildcard(key, t) {
			err = errors.New("a # after a space starts a comment, so this value would end at its /; remove the space, or put the value in quotes")
		}
		if err != nil {
			return &mistake{file: path, line: t.Position.Line, err: err}
		}
	}
	return nil
}

func checkUnquoted(text string) error {
	first, _ := utf8.DecodeRuneInString(text)
	last, size := utf8.DecodeLastRuneInString(text)
	switch {
	case isInvisible(first):
		return errInvisible(first)
	case isInvisible(last):
		return errInvisible(last)
	case isCurlyQuote(first):
		return errCurlyQuote(first)
	case isCurlyQuote(last) && !strings.ContainsFunc(text[:len(text)-size], isCurlyQuote):
		return errCurlyQuote(last)
	}
	// With such a space after its - or colon, an item or key reads as plain text.
	for _, rest := range []string{strings.TrimPrefix(text, "-"), text[strings.Index(text, ":")+1:]} {
		if next, _ := utf8.DecodeRuneInString(rest); isInvisible(next) {
			return errInvisible(next)
		}
	}
	return nil
}

// isCutAtWildcard reports whether a value looks like a filter whose # has become a comment.
// A folder or a URL may well end in a slash.
func isCutAtWildcard(key string, value *token.Token) bool {
	return strings.HasSuffix(value.Value, "/") && key != "dir" && !strings.Contains(value.Value, "://") &&
		value.NextType() == token.CommentType && value.Next.Position.Line == value.Position.Line
}

// isInvisible is true of the spaces that YAML takes for text, and of those that have no width.
func isInvisible(r rune) bool {
	return r > unicode.MaxASCII && unicode.IsSpace(r) || r == '\u200B' || r == '\u2060' || r == '\uFEFF'
}

func isCurlyQuote(r rune) bool { return r > unicode.MaxASCII && unicode.Is(unicode.Quotation_Mark, r) }

func errInvisible(r rune) error {
	return fmt.Errorf("this line has a no-break or other special space (%U), which YAML takes for text; type a plain space, or put the value in quotes to keep it", r)
}

func errCurlyQuote(r rune) error {
	return fmt.Errorf(`the curly quote %c would be part of the value; type a straight " in its place, or put the value in straight quotes to keep it`, r)
}
