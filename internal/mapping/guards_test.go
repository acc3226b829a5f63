package mapping

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/itchyny/gojq"

	"github.com/vtmq/vtmq/internal/message"
)

// untimed runs a program with no limit on time, so that a busy machine cannot change the outcome.
func untimed(t *testing.T, program, payload string) ([]Value, error) {
	p, err := Compile(program, nil)
	if err != nil {
		t.Fatal(program, err)
	}
	document, err := parse([]byte(payload))
	if err != nil {
		t.Fatal(err)
	}
	return p.run(&limiter{started: time.Now().Add(time.Hour)}, document, nil)
}

func TestOneStepCannotDoEndlessWork(t *testing.T) {
	t.Parallel()
	// shared takes 40 arrays in memory, and terabytes as text.
	const shared = `("x" * 1e5) as $s | reduce range(40) as $_ ($s; [., .]) | `
	digits, slow := `"`+strings.Repeat("7", maxDigits+1)+`"`, "["+strings.Repeat("5e-324,", 10_000)+"0]"
	check := func(payload, want string, programs ...string) {
		for _, program := range programs {
			if _, err := untimed(t, program, payload); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %.200v, want an error with %q", program, err, want)
			}
		}
	}
	for _, step := range []string{
		`. == .`, `. != .`, `. < .`, `. <= .`, `. > .`, `. >= .`, `. - .`, `.[0] -= .`, `tojson`, `tostring`, `"\(.)"`, `@json`, `@html "\(.)"`,
		`@base64`, `@uri`, `format("text")`, `flatten`, `flatten(50)`, `sort`, `unique`, `min`, `max_by(.)`, `sort_by(.)`, `group_by(.)`,
		`contains(.)`, `inside(.)`, `index(.)`, `bsearch(.[0])`, `IN(.)`, `IN(.; .)`, `INDEX(.)`, `error`, `halt_error`, `{(tojson): 1}`,
	} {
		check("0", "larger than 16 MiB", shared+step+" | length")
	}
	check("0", "larger than 16 MiB", `"x" * 1e9`, `1e9 * "x"`, `["x"] | .[0] *= 1e9`, `"x" * 9e6 | . + . | length`,
		`("x" * 1e6) as $s | [range(1000)] | join($s)`, `("x" * 1e6) as $s | add(range(1000) | $s)`,
		`reduce range(40) as $_ ("x" * 1e5; {a: ., b: .}) | . * . | length`)
	check("null", "more than 2097152 items", `.[100000000] = 1 | length`, `.a[1e8] |= 1`, `.[1e8] += 1`, `.[1e8] //= 1`, `.[2e6][2e6] = 1`,
		`setpath([1e8]; 1)`, `pick(.[1e8])`, `fromstream([[1e8], 1])`, `[range(2000)] | [., (.[] | [])] | transpose`)
	check(digits, "more than 1000 digits", `tonumber`, `fromjson`, `"[\(.)]" | fromjson`, `reduce range(40) as $_ (7; . * .)`)
	check(slow, "more to add, compare or sort", `add`, `max`, `sort`, `. == .`)
	check("["+strings.Repeat("1,", 10_000)+"0]", "more to add, compare or sort", `. - .`, `contains(.)`, `indices(.)`)
	check("0", "more to add, compare or sort", `"a" * 2e6 | indices("a" * 1e6)`)
	check("0", "more than 100000 matches", `"a" * 1e6 | gsub("a"; "b")`, `"a" * 1e6 | [scan("")]`, `"a" * 1e6 | match(["a", "g"])`,
		`"a" * 1e6 | splits("a")`, `"a" * 1e6 | split("A"; "i")`, `"a" * 2000 | capture("()" * 100; "g")`)
	check("0", "more to search", `"a" * 1e5 | test("a*b" + "c" * 4000 + "|a{1000}b")`, `"a" * 1e5 | sub("a*b" + "c" * 4000 + "|a"; ""; "g")`)
	check("0", "longer than 4096 bytes", `"a" | test("a" * 5000)`, `"a" | test("a{1000}" * 11)`)
	check("0", "larger than 16 MiB", `("b" * 1e6) as $b | "a" * 1000 | gsub("a"; $b)`)
	check("0", "an order of at most", `jn(2e9; 1e10)`, `yn(-2e9; 1e10)`)
	for _, program := range []string{`_match("a"; "g"; false)`, `def _guard_product(l; r): .; "x" * 1e9`} {
		if _, err := Compile(program, nil); err == nil || !strings.Contains(err.Error(), "cannot begin with _") {
			t.Errorf("%s: got %v", program, err)
		}
	}
}

func TestPatternsFromPayloadsAreNotKeptWithoutEnd(t *testing.T) {
	t.Parallel()
	p, _ := Compile(`tostring as $n | $n | test($n)`, nil)
	for n := range 3 * maxKeptPatterns / minKeptPattern {
		if got, err := p.run(&limiter{started: time.Now().Add(time.Hour)}, Value{n}, nil); err != nil || got[0].json != true {
			t.Fatalf("pattern %d: got %v, %v", n, got, err)
		}
	}
	if size := p.code.Load().patterns.size.Load(); size > maxKeptPatterns+minKeptPattern {
		t.Errorf("the program keeps patterns of size %d", size)
	}
}

func TestGuardsChangeNoResult(t *testing.T) {
	t.Parallel()
	const payload = `{"a":[3,1,2,1],"o":{"x":{"y":1}},"s":"a,b","n":2.5,"d":"12"}`
	document, _ := parse([]byte(payload))
	for _, program := range []string{
		`(1, 2) * (3, 4), (.n, 1) - (.n, .a[0]), (.s, .d) + (.d, .s), (.n, .s) < (.s, .n)`, `.o * {x: {z: 2}}, .s * 2, .a - [1], .a == .a`,
		`.a[1, 2] = (7, 8)`, `.a[1:3] = [0]`, `.a[-1] += 1`, `(.a[] | select(. == 1)) |= empty`, `(.a[] | select(. > 1)) *= 2`, `.z[1000] //= 1 | .z | length`,
		`(.. | numbers) |= . + 1`, `.["k"].l = 1`, `del(.a[] | select(. == .))`, `path(.a[.n | floor])`, `try (.s * .s) catch ., try (.s | round) catch .`,
		`.a | sort, unique, min, max, add, add(.[]), sort_by(-.), group_by(. % 2), unique_by(. % 2), min_by(-.), max_by(-.), join("-", "+")`,
		`.a | contains([1], [9]), inside([1]), indices(1), index(1), rindex(1), bsearch(2), ([., [.]] | flatten, flatten(1), transpose), implode`,
		`"\(.a) \(.n)", @json "\(.s)", (.a | @csv, @tsv, @sh, @html, @uri, @text, format("json"), (@base64 | @base64d), (tojson | fromjson))`,
		`pick(.a[1], .o.x), fromstream(tostream), setpath(["p"], ["q"]; 1, 2), delpaths([["a"]]), (.d | tonumber)`,
		`(.n | IN(1, 2.5), IN(1)), IN(.a[]; 2, 9), IN(.a[]; 9), INDEX(.a[]; .), (.a | INDEX(. + 1))`, `.n, -.n, 3 | round, floor, ceil, trunc, rint`,
		`.s | test("A"; "i"), test(["B", "i"]), match("[ab]"; "g"), capture("(?<x>.),"), scan("[ab]"), splits(","), split(", *"; null), split(",")`,
		`.s | sub("(?<x>a)"; "<\(.x)>", "-"), gsub("[ab]"; "c"), gsub("A"; "c"; "i"), (. * 5000 | gsub("^a|,"; "") | length), try test("(") catch ., jn(2; 1)`,
		`def tojson: 1; def f(sort): sort; tojson, f(2)`, `def f: .n; f * f`,
	} {
		query, err := gojq.Parse(program)
		if err != nil {
			t.Fatal(err)
		}
		var want []Value
		for results := query.Run(document.json); ; {
			result, more := results.Next()
			if !more {
				break
			} else if err, failed := result.(error); failed {
				t.Fatal(program, err)
			}
			want = append(want, Value{result})
		}
		if got, err := untimed(t, program, payload); err != nil || !slices.EqualFunc(got, want, Value.Equal) {
			t.Errorf("%s:\n got %v, %v\nwant %v", program, got, err, want)
		}
	}
}

func TestRoundingKeepsAnIntegerExact(t *testing.T) {
	t.Parallel()
	for _, n := range []string{"9007199254740993", "-18446744073709551617"} {
		if got := outcome(`[., . + 0 | round, floor, ceil, trunc] | unique[]`, message.Message{Payload: []byte(n)}); got != n {
			t.Errorf("%s became %s", n, got)
		}
	}
}
