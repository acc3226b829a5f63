// Package mapping runs the jq programs with which rules reshape payloads.
//
// A program sees one message and its variables, and nothing else: no environment, file or network.
// Every run is bounded by the limits in limits.go. A Program is safe for concurrent use.
package mapping

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/itchyny/gojq"

	"github.com/vtmq/vtmq/internal/message"
)

// builtIn are the variables that every program has, in the order in which Run gives their values.
var builtIn = []string{"$topic", "$client", "$user", "$props", "$sparkplug"}

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// A Program is a compiled jq program.
type Program struct {
	code *gojq.Code
	// levels has, for each variable after the built-in ones, its place among the levels given to Compile.
	levels     []int
	readsProps bool
}

// Compile refuses a program that jq would, with the place. levels are the names of a pattern's wildcards.
// Each that jq can spell becomes a variable.
func Compile(text string, levels []string) (*Program, error) {
	if len(text) > maxProgram {
		return nil, fmt.Errorf("a program cannot be longer than %d bytes", maxProgram)
	} else if strings.TrimSpace(text) == "" {
		return nil, errors.New("the program is blank; a single dot passes a message on as it is")
	}
	query, err := gojq.Parse(text)
	if bad, ok := errors.AsType[*gojq.ParseError](err); ok {
		return nil, placed(text, bad.Offset-len(bad.Token), err)
	} else if err != nil {
		return nil, err
	}
	p, variables := &Program{readsProps: strings.Contains(text, "$props")}, slices.Clone(builtIn)
	for i, name := range levels {
		if slices.Contains(builtIn, "$"+name) && strings.Contains(text, "$"+name) {
			return nil, fmt.Errorf("$%s is built in, so it cannot stand for the level {%[1]s}; give the level another name", name)
		} else if identifier.MatchString(name) {
			p.levels, variables = append(p.levels, i), append(variables, "$"+name)
		}
	}
	if p.code, err = gojq.Compile(query, gojq.WithVariables(variables)); err != nil {
		return nil, placeUndefined(text, variables, err)
	}
	return p, nil
}

var undefined = regexp.MustCompile(`not defined: (\$?[\w:]+)`)

// placeUndefined adds where a program first uses the function or variable that err names. gojq knows no place for those.
func placeUndefined(text string, variables []string, err error) error {
	name := undefined.FindStringSubmatch(err.Error())
	if name == nil {
		return err
	} else if name[1][0] == '$' {
		err = fmt.Errorf("%w; there are %s", err, strings.Join(variables, ", "))
	}
	use := regexp.MustCompile(`(?:^|[^\w.$"])(` + regexp.QuoteMeta(name[1]) + `)\s*(?:$|[^\w\s:]|\s\w)`).FindStringSubmatchIndex(text)
	if use == nil {
		return placed(text, strings.Index(text, name[1]), err)
	}
	return placed(text, use[2], err)
}

func placed(text string, offset int, err error) error {
	before := text[:min(max(offset, 0), len(text))]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return fmt.Errorf("line %d, column %d: %w", strings.Count(before, "\n")+1, utf8.RuneCountInString(line)+1, err)
}

// Run gives the results for a message, in order. It gives none at all if the program fails at any point.
// topic is the name that the rule matched, and levels are the values of those given to Compile.
func (p *Program) Run(in *Input, topic string, levels []string) ([]Value, error) {
	document, err := in.Value()
	if err != nil {
		return nil, err
	}
	variables := append(in.variables[:0], topic, in.client, message.NamedUser(in.user), nil, in.Sparkplug.json)
	if p.readsProps {
		variables[3] = in.props()
	}
	for _, i := range p.levels {
		variables = append(variables, levels[i])
	}
	in.variables = variables
	results, err := p.run(&in.limiter, document, variables)
	if errors.Is(err, errTooSlow) { // it may only have been paused, as on a busy machine
		results, err = p.run(&in.limiter, document, variables)
	}
	return results, err
}

func (p *Program) run(l *limiter, document Value, variables []any) (results []Value, _ error) {
	*l = limiter{}
	for iter, room := p.code.RunWithContext(l, document.json, variables...), MaxOutput; ; {
		result, more := iter.Next()
		switch err, failed := result.(error); {
		case !more:
			return results, nil
		case failed:
			if halt, ok := errors.AsType[*gojq.HaltError](err); ok && halt.Value() == nil {
				return results, nil
			}
			return nil, err
		case len(results) == MaxResults:
			return nil, fmt.Errorf("the program gave more than %d results", MaxResults)
		}
		if err := measure(result, 0, &room); err != nil {
			return nil, fmt.Errorf("the result %w", err)
		}
		results = append(results, Value{result})
	}
}
