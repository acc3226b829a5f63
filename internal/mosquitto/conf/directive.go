// Package conf reads a mosquitto.conf, with its included files, as Mosquitto 1.6, 2.0 or 2.1 does.
//
// It only reads files. No error quotes a line or a value, since any of them may be a password.
package conf

import (
	"fmt"
	"strconv"
	"strings"
)

// A Directive is one line of a config file. Its methods take nil, which stands for a line that is not there.
type Directive struct {
	File string
	Line int
	// Name is as the file has it. Key is the same, but for a directive with several names, where it is the usual one.
	Name, Key string
	// Value is the rest of the line, which may hold spaces and a #.
	Value string

	source int // counts the files in the order in which they were opened
	syntax
}

// String gives the place and the name, and never the value.
func (d *Directive) String() string { return fmt.Sprintf("%s:%d: %s", d.File, d.Line, d.Name) }

// Errorf words a mistake in this line.
func (d *Directive) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", d, fmt.Errorf(format, args...))
}

// Text is the whole value.
func (d *Directive) Text() string {
	if d == nil {
		return ""
	}
	return d.Value
}

// Words splits the value at spaces.
func (d *Directive) Words() []string {
	return strings.FieldsFunc(d.Text(), func(r rune) bool { return strings.ContainsRune(blanks, r) })
}

// Word is the first word of the value. Most directives ignore what follows it.
func (d *Directive) Word() string {
	word, _ := cutWord(d.Text())
	return word
}

// True reports whether the line is there and says true.
func (d *Directive) True() bool { return d.Word() == "true" || d.Word() == "1" }

// False reports whether the line is there and says false.
func (d *Directive) False() bool { return d.Word() == "false" || d.Word() == "0" }

// Int is the number that the value begins with, or 0.
func (d *Directive) Int() int {
	n, _ := leadingInt(d.Word())
	return n
}

// leadingInt ignores what follows the digits, as Mosquitto does.
func leadingInt(word string) (n int, ok bool) {
	after := strings.TrimLeft(strings.TrimLeft(word, "+-"), "0123456789")
	n, err := strconv.Atoi(strings.TrimSuffix(word, after))
	return n, err == nil
}

// A Section has the directives of one listener, one connection or the whole broker, by their Key and in order.
type Section map[string][]*Directive

// Last is the line of that key which is in force, or nil.
func (s Section) Last(key string) *Directive {
	if lines := s[key]; len(lines) > 0 {
		return lines[len(lines)-1]
	}
	return nil
}

func (s Section) add(d *Directive) { s[d.Key] = append(s[d.Key], d) }
