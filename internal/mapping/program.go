// Package mapping runs the jq programs with which rules reshape payloads.
//
// A program sees one message and its variables, and nothing else: no environment, file or network.
// Every run is bounded by the limits in limits.go. A Program is safe for concurrent use.
package mapping

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/itchyny/gojq"
)

// These are the places of the variables that every program has.
const (
	topicVariable = iota
	clientVariable
	userVariable
	propsVariable
	sparkplugVariable
)

var builtIn = []string{topicVariable: "topic", clientVariable: "client", userVariable: "user", propsVariable: "props", sparkplugVariable: "sparkplug"}

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// A Program is a compiled jq program.
type Program struct {
	query *gojq.Query
	named []string // the variables' names
	code  atomic.Pointer[code]
	// variables has the place of each that the program names, among the built-in ones and then the levels given
	// to Compile. It is given no others, since each takes time in every run.
	variables []int
}

// code is a compiled query. It is made anew when it has kept too many patterns, as it can if they come from payloads.
type code struct {
	*gojq.Code
	patterns patterns
}

func (p *Program) compile() (err error) {
	c := new(code)
	c.Code, err = gojq.Compile(p.query, append(slices.Clip(guards),
		gojq.WithVariables(p.named), gojq.WithFunction("_count_matches", 2, 2, c.patterns.countMatches))...)
	if err == nil {
		p.code.Store(c)
	}
	return err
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
	p := &Program{query: query}
	var known []string
	for i, name := range slices.Concat(builtIn, levels) {
		if !identifier.MatchString(name) {
			continue
		} else if known = append(known, "$"+name); !strings.Contains(text, "$"+name) {
			continue
		} else if i >= len(builtIn) && slices.Contains(builtIn, name) {
			return nil, fmt.Errorf("$%s is built in, so it cannot stand for the level {%[1]s}; give the level another name", name)
		}
		p.variables, p.named = append(p.variables, i), append(p.named, "$"+name)
	}
	if err = addGuards(query); err == nil {
		err = p.compile()
	}
	if err != nil {
		return nil, placeUndefined(text, known, err)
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
	variables := make([]any, 0, 8) // so few stay on the stack
	for _, place := range p.variables {
		variables = append(variables, in.variable(place, topic, levels))
	}
	in.limiter = limiter{}
	results, err := p.run(&in.limiter, document, variables)
	if errors.Is(err, errTooSlow) { // it may only have been paused, as on a busy machine
		runtime.Gosched() // it has used up its time slice, and would be paused again at once
		in.limiter = limiter{}
		results, err = p.run(&in.limiter, document, variables)
	}
	return results, err
}

func (in *Input) variable(place int, topic string, levels []string) any {
	switch place {
	case topicVariable:
		return topic
	case clientVariable:
		return in.client
	case userVariable:
		return in.user
	case propsVariable:
		return in.props()
	case sparkplugVariable:
		return in.Sparkplug.json
	}
	return levels[place-len(builtIn)]
}

func (p *Program) run(l *limiter, document Value, variables []any) (results []Value, _ error) {
	if p.code.Load().patterns.areTooMany() {
		if err := p.compile(); err != nil {
			return nil, err
		}
	}
	size := meter{limit: MaxOutput}
	for iter := p.code.Load().RunWithContext(l, document.json, variables...); ; {
		result, more := iter.Next()
		switch err, failed := result.(error); {
		case !more:
			return results, nil
		case failed:
			if halt, ok := errors.AsType[*gojq.HaltError](err); ok && halt.Value() == nil {
				return results, nil
			} else if raised, ok := errors.AsType[gojq.ValueError](err); ok { // its text is its value as JSON
				if _, err := weigh(raised.Value()); err != nil {
					return nil, err
				}
			}
			return nil, err
		case len(results) == MaxResults:
			return nil, fmt.Errorf("the program gave more than %d results", MaxResults)
		}
		if err := size.measure(result, 0); err != nil {
			return nil, fmt.Errorf("the result %w", err)
		}
		results = append(results, Value{result})
	}
}
