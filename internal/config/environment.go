package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Values shorter than this are left in errors, where they could stand for a line's number or part of a word.
const shortestSecret = 4

// reference matches $${, or else ${ with as much of ${NAME} or ${NAME:-default} as follows it.
var reference = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)(:-[^}]*)?\})?`)

// An environment has each value that a file took from an environment variable, with that variable's name.
type environment map[string]string

// expand fills in ${NAME} and ${NAME:-default}. Its errors do not quote text, which may be a password.
func (e *environment) expand(text string) (_ string, err error) {
	expanded := reference.ReplaceAllStringFunc(text, func(found string) string {
		parts := reference.FindStringSubmatch(found)
		name, fallback := parts[1], parts[2]
		value, isSet := os.LookupEnv(name)
		switch {
		case found == "$${":
			return "${"
		case name == "" || strings.Contains(fallback, "${"):
			err = cmp.Or(err, errors.New("${ must begin ${NAME} or ${NAME:-default}; for the text ${, write $${"))
		case !isSet && fallback == "":
			err = cmp.Or(err, fmt.Errorf("the environment variable %s is not set; set it, or give a default as in ${%[1]s:-text}, or write $${ for the text ${", name))
		case len(value) >= shortestSecret:
			if *e == nil {
				*e = environment{}
			}
			(*e)[value] = name
		}
		return cmp.Or(value, strings.TrimPrefix(fallback, ":-"))
	})
	return expanded, err
}

// pathIsExpanded reports whether any of a URL's path comes from the environment. Some services keep their token there.
func pathIsExpanded(written, expanded string) bool {
	u, err := url.Parse(expanded)
	return err == nil && strings.Contains(written, "${") && !strings.Contains(written, cmp.Or(u.RawPath, u.EscapedPath()))
}

// redact words an error with ${NAME} in the place of each value, since any of them may be a secret.
func (e environment) redact(err error) error {
	if err == nil || len(e) == 0 {
		return err
	}
	var pairs []string
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	for _, value := range slices.SortedFunc(maps.Keys(e), longestFirst) {
		quoted, written := strconv.Quote(value), "${"+e[value]+"}"
		pairs = append(pairs, quoted[1:len(quoted)-1], written, value, written)
	}
	return errors.New(strings.NewReplacer(pairs...).Replace(err.Error()))
}

// Redact takes what came from the environment out of an error about the config or the files that it names.
func (c *Config) Redact(err error) error { return c.environment.redact(err) }
