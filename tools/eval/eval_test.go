package eval

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

const (
	topics = `{"topic":"farm/rain","examples":[{"rain":1}]}
{"topic":"farm/wind","description":"gusts"}
`
	cases = `{"message":"{\"rain\":2}","topic":"farm/rain"}
{"message":{"wind":2},"topic":"farm/rain"}
{"message":"drizzle","topic":"farm/rain"}
{"message":"invoice","topic":null}
`
)

func write(t *testing.T, dir, topics, cases string) string {
	t.Helper()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{topicsFile: topics, casesFile: cases} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func load(t *testing.T, dir string) []Suite {
	t.Helper()
	suites, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	return suites
}

func TestScore(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "mixed"), topics, cases)
	write(t, filepath.Join(dir, "sure"), topics, `{"message":"wind","topic":"farm/wind"}`)
	if err := os.Mkdir(filepath.Join(dir, "licences"), 0o755); err != nil {
		t.Fatal(err)
	}
	var table strings.Builder
	if err := Score(NewMatcher(nil, nil), load(t, dir)).Print(&table); err != nil {
		t.Fatal(err)
	}
	const want = `SUITE  TOPICS  CASES  TOP-1   RIGHT   MISROUTED  UNROUTED
mixed  2       4      33.3%   50.0%   25.0%      25.0%
sure   2       1      100.0%  100.0%  0.0%       0.0%
mean                  66.7%   75.0%   12.5%      12.5%
`
	if table.String() != want {
		t.Errorf("got\n%swant\n%s", &table, want)
	}
	synonyms := NewMatcher([][]string{{"rain", "drizzle"}}, nil)
	if got := Score(synonyms, load(t, filepath.Join(dir, "mixed"))).Mean.Right; got != 75 {
		t.Errorf("with a synonym, %v%% are right, want 75%%", got)
	}
}

func TestUntidyFilesReadLikeCleanOnes(t *testing.T) {
	untidy := func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n \r\n") }
	want := load(t, write(t, filepath.Join(t.TempDir(), "farm"), topics, cases))
	got := load(t, write(t, filepath.Join(t.TempDir(), "farm"), untidy(topics), untidy(cases)))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestLoadErrors(t *testing.T) {
	for _, test := range []struct{ topics, cases, want string }{
		{topics + "\n{", cases, "topics.jsonl:4: unexpected end"},
		{topics + topics, cases, `topics.jsonl:3: topic "farm/rain" is listed twice`},
		{`{"name":"x"}`, cases, `topics.jsonl:1: "topic" is missing`},
		{`{"topic":"x","examples":"y"}`, cases, `topics.jsonl:1: "examples" cannot be a JSON string`},
		{topics, "[]", "cases.jsonl:1: each line must be a JSON object"},
		{topics, "\n", "cases.jsonl: the file is empty"},
		{topics, `{"topic":null}`, `cases.jsonl:1: "message" is missing`},
		{topics, `{"message":"x"}`, `cases.jsonl:1: "topic" must be the right topic, or null`},
		{topics, `{"message":"x","topic":"y"}`, `cases.jsonl:1: topic "y" is not in topics.jsonl`},
	} {
		if _, err := Load(write(t, t.TempDir(), test.topics, test.cases)); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
	if _, err := Load(t.TempDir()); err == nil || !strings.Contains(err.Error(), "no topics.jsonl") {
		t.Errorf("an empty folder: got %v", err)
	}
}
