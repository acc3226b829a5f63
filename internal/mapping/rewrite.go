package mapping

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// replacements has, by name, the jq definitions that take the place of gojq's own. A limiter can end a run only
// between steps, so each builtin that could do endless work in one step first calls one of the guards.
var replacements = func() map[string]string {
	all := map[string]string{
		// gojq calls these three for +=, -= and *= too. It evaluates the right operand first.
		"_add":      `def _add(l; r): l + r | _guard_length;`,
		"_subtract": `def _subtract(l; r): r as $r | l as $l | _guard_search($l; $r) | $l - $r;`,
		"_multiply": `def _multiply(l; r): r as $r | l as $l | _guard_product($l; $r) | $l * $r;`,
		// gojq's definitions of these call its own builtins, and not their replacements.
		"IN":    `def IN(s): any(s as $s | _guard_pair($s; .) | $s == .; .); def IN(src; s): any(s as $s | src | IN($s); .);`,
		"INDEX": `def _own_INDEX(s; f): INDEX(s; f); def INDEX(s; f): _own_INDEX(s; f | _guard_size); def INDEX(f): INDEX(.[]; f);`,
		"add":   `def _own_add: add; def add: _guard_numbers | _own_add; def add(f): [f] | add;`,
	}
	// replace defines each of some builtins as body, in which OWN is the builtin itself.
	replace := func(names, parameters, body string) {
		for name := range strings.FieldsSeq(names) {
			own := "_own_" + name
			all[name] += "def " + own + parameters + ": " + name + parameters + "; def " + name + parameters + ": " + strings.ReplaceAll(body, "OWN", own) + ";"
		}
	}
	replace("tojson tostring flatten _tohtml _touri _tourid _tocsv _totsv _tosh _tobase64 _tobase64d", "", "_guard_size | OWN")
	replace("flatten format", "(x)", "_guard_size | OWN(x)")
	replace("fromjson", "", "OWN | _guard_size")
	replace("tonumber", "", "_guard_digits | OWN")
	replace("min max implode", "", "_guard_numbers | OWN")
	replace("sort unique", "", "_guard_sort | OWN")
	replace("bsearch delpaths", "(x)", "OWN(x | _guard_numbers)")
	replace("contains inside indices index rindex", "($x)", "_guard_search(.; $x) | OWN($x)")
	replace("join", "($x)", "_guard_join($x) | OWN($x)")
	replace("transpose", "", "_guard_transpose | OWN")
	replace("setpath", "(p; x)", "OWN(p | _guard_path; x)")
	replace("pick", "(f)", "OWN(getpath(path(f) | _guard_path))")
	replace("fromstream", "(f)", "OWN(f | (.[0] | _guard_path) as $_ | .)")
	replace("jn yn", "(n; x)", "OWN(n | _guard_order; x)")
	for names, global := range map[string]string{"test match capture": `""`, "scan splits": `"g"`} {
		replace(names, "($re)", "_count_matches($re; "+global+") as $_ | OWN($re)")
		replace(names, "($re; $flags)", "_count_matches($re; $flags + "+global+") as $_ | OWN($re; $flags)")
	}
	replace("split", "($re; $flags)", `_count_matches($re; $flags + "g") as $_ | OWN($re; $flags)`)
	for name, global := range map[string]string{"sub": `""`, "gsub": `"g"`} {
		replace(name, "($re; text)", "_count_matches($re; "+global+") as $n | OWN($re; text | _guard_product(.; $n))")
		replace(name, "($re; text; $flags)", "_count_matches($re; $flags + "+global+") as $n | OWN($re; text | _guard_product(.; $n); $flags)")
	}
	// gojq would round an integer by way of a float, which holds only 53 bits.
	replace("round floor ceil trunc rint nearbyint", "", "if _is_integer then . else OWN end")
	for name, guard := range map[string]string{"min_by": "numbers", "max_by": "numbers", "sort_by": "sort", "group_by": "sort", "unique_by": "sort"} {
		all[name] = "def " + name + "(f): _" + name + "(map([f]) | _guard_" + guard + ");"
	}
	for op, name := range comparisons {
		all[name] = "def " + name + "(l; r): r as $r | l as $l | _guard_pair($l; $r) | $l " + op.String() + " $r;"
	}
	return all
}()

var (
	comparisons = map[gojq.Operator]string{
		gojq.OpEq: "_equal", gojq.OpNe: "_notequal", gojq.OpLt: "_less", gojq.OpLe: "_lesseq", gojq.OpGt: "_greater", gojq.OpGe: "_greatereq",
	}
	arithmetic = map[gojq.Operator]string{
		gojq.OpAdd: "_add", gojq.OpSub: "_subtract", gojq.OpMul: "_multiply",
		gojq.OpUpdateAdd: "_add", gojq.OpUpdateSub: "_subtract", gojq.OpUpdateMul: "_multiply",
	}
	// shortPath matches the paths that cannot make a long array when they are assigned to.
	shortPath = regexp.MustCompile(`^(\.\w*|\[\d{0,3}\])+$`)
)

// A rewriter collects the names of the functions that a program calls.
type rewriter map[string]bool

// addGuards makes a program use the replacements. It gets only those that it calls, since each takes a step in every run.
func addGuards(query *gojq.Query) error {
	called := rewriter{}
	if name := reservedName(query); name != "" {
		return fmt.Errorf("a function's name cannot begin with _, as %s does", name)
	}
	walk(reflect.ValueOf(query), called.visit)
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(called)) {
		text.WriteString(replacements[name])
	}
	definitions, err := gojq.Parse(text.String() + ".")
	if err != nil {
		return err
	}
	query.FuncDefs = append(definitions.FuncDefs, query.FuncDefs...)
	return nil
}

// reservedName finds a function beginning with _ that a program calls or defines. A call could reach gojq's own,
// which have no guards, and a definition could hide a guard.
func reservedName(query *gojq.Query) (reserved string) {
	walk(reflect.ValueOf(query), func(node any) {
		var names []string
		switch node := node.(type) {
		case *gojq.Func:
			names = []string{node.Name}
		case *gojq.FuncDef:
			names = append([]string{node.Name}, node.Args...)
		}
		for _, name := range names {
			if name[0] == '_' {
				reserved = name
			}
		}
	})
	return reserved
}

// walk visits the nodes of a syntax tree, each after its parts.
func walk(v reflect.Value, visit func(node any)) {
	if v.Kind() == reflect.Slice {
		for i := range v.Len() {
			walk(v.Index(i), visit)
		}
	}
	if v.Kind() != reflect.Pointer || v.IsNil() {
		return
	}
	for i := range v.Elem().NumField() {
		walk(v.Elem().Field(i), visit)
	}
	visit(v.Interface())
}

func (called rewriter) visit(node any) {
	switch node := node.(type) {
	case *gojq.Query:
		called.rewriteOperator(node)
	case *gojq.Func:
		called[node.Name] = true
	case *gojq.Term:
		if node.Format != "" {
			called[formatter(node.Format)] = true
		}
	case *gojq.String:
		if node.Queries != nil {
			called[formatter(node.Format)] = true
		}
	}
}

// formatter names the function that gojq calls for a format such as @csv.
func formatter(format string) string {
	switch format {
	case "", "@text":
		return "tostring"
	case "@json":
		return "tojson"
	}
	return "_to" + format[1:]
}

// rewriteOperator turns an operator into a call of its replacement, unless a constant operand bounds its work.
func (called rewriter) rewriteOperator(q *gojq.Query) {
	name := arithmetic[q.Op] + comparisons[q.Op]
	switch q.Op {
	case gojq.OpAssign, gojq.OpModify, gojq.OpUpdateAdd, gojq.OpUpdateSub, gojq.OpUpdateMul, gojq.OpUpdateDiv, gojq.OpUpdateMod, gojq.OpUpdateAlt:
		if called[name] = true; !shortPath.MatchString(q.Left.String()) {
			q.Left = call("getpath", pipe(call("path", q.Left), call("_guard_path")))
		}
	default:
		switch {
		case q.Op == gojq.OpMul && isScalar(q.Right): // this is common, and a guard in place costs less than a call
			q.Left = pipe(q.Left, call("_guard_product", &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeIdentity}}, q.Right))
		case q.Op == gojq.OpMul, name != "" && !isScalar(q.Left) && !isScalar(q.Right):
			called[name] = true
			*q = gojq.Query{FuncDefs: q.FuncDefs, Term: call(name, q.Left, q.Right).Term}
		}
	}
}

func pipe(left, right *gojq.Query) *gojq.Query {
	return &gojq.Query{Left: left, Op: gojq.OpPipe, Right: right}
}

func call(name string, arguments ...*gojq.Query) *gojq.Query {
	return &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: name, Args: arguments}}}
}

// isScalar reports whether q is a constant that is neither an array nor an object.
func isScalar(q *gojq.Query) bool {
	if q.Term == nil || len(q.Term.SuffixList) > 0 {
		return false
	}
	switch q.Term.Type {
	case gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber:
		return true
	default:
		return q.Term.Type == gojq.TermTypeString && q.Term.Str.Queries == nil
	}
}
