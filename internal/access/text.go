package access

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// blanks are ASCII only: any other space may be part of a topic or a user name.
const blanks = " \t\r\n\v\f"

// load parses the file at path, and names it in any error.
func load[T users | ACL](kind, path string, parse func(text string) (*T, error)) (*T, error) {
	text, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kind, err)
	}
	parsed, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", kind, path, err)
	}
	return parsed, nil
}

// readText reads a file as UTF-8, unless a byte order mark says that it is UTF-16.
func readText(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err == nil && bytes.IndexByte(data, 0) >= 0 {
		err = errors.New("it is not text; save it as UTF-8")
	}
	if err != nil {
		return "", fmt.Errorf("read %s: %w", path, err)
	}
	return string(data), nil
}

// content is a line without the blanks around it, or nothing if it is a comment.
func content(line string) string {
	line = strings.Trim(line, blanks)
	if strings.HasPrefix(line, "#") {
		return ""
	}
	return line
}

// eachLine passes the content of each line to parse. An error gets the line's number but
// never its text, which may be a secret even in a file that was given as the ACL.
func eachLine(text string, parse func(number int, line string) error) error {
	number := 0
	for line := range strings.Lines(text) {
		number++
		if line = content(line); line == "" {
			continue
		}
		if err := parse(number, line); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	return nil
}
