package virtualtopic

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func parsePair(t *testing.T, fromText, toText string) (from, to pattern) {
	t.Helper()
	from, err := parseFilter(fromText)
	if err == nil {
		to, err = parseTarget(toText, from)
	}
	if err != nil {
		t.Fatalf("%s to %s: %v", fromText, toText, err)
	}
	return from, to
}

func TestTargetsFilledFromData(t *testing.T) {
	for _, test := range []struct{ to, key, value, filter, want, refusal string }{
		{to: "home/{dev}/{key}", key: "Power", filter: "home/+/#", want: "home/d1/Power"},
		{to: "home/{key}/x//{dev}/#", key: "a/b", filter: "home/#", want: "home/a/b/x//d1/tail"},
		{to: "home/{key}", key: "+#%2F\x00\n", filter: "home/#", want: "home/%2B%23%252F%00%0A"},
		{to: "{client}/{payload.a.b}/x", value: "a/b+", filter: "+/+/x", want: "c%2F1/a%2Fb%2B/x"},
		{to: "$own/{payload.a.b}", value: "$x", filter: "$own/+", want: "$own/$x"},
		{to: "home/m_{key}_n/p{dev}", key: "a/b", filter: "home/#", want: "home/m_a/b_n/pd1"},
		{to: "v{payload.a.b}.json/{dev}", value: "$1/2", filter: "+/+", want: "v$1%2F2.json/d1"},
		{to: "{payload.a.b}_x", value: "$", filter: "+", refusal: "starts with $"},
		{to: "{key}", key: "$SYS/x", filter: "#", refusal: "starts with $"},
		{to: "{payload.a.b}/x", value: "$ctrl", filter: "+/x", refusal: "starts with $"},
		{to: "a/{key}", filter: "a/#", refusal: "{key}: it is empty"},
		{to: "a/{payload.a.b}", filter: "a/+", refusal: "{payload.a.b}: it is empty"},
		{to: "a/{payload.other}", filter: "a/+", refusal: "{payload.other}: no such field"},
		{to: "a/{key}", key: strings.Repeat("+", 30000), filter: "a/#", refusal: "longer than"},
		{to: "{user}/{key}", key: "k", filter: "+/#", refusal: "user name"},
	} {
		from, to := parsePair(t, "tele/{dev}/#", test.to)
		if to.filter != test.filter || !to.usesData() || to.hasKey() != strings.Contains(test.to, "{key}") {
			t.Errorf("%s has the filter %s, usesData %v, hasKey %v", test.to, to.filter, to.usesData(), to.hasKey())
		}
		c := Client{ID: "c/1"}
		got, _ := from.match("tele/d1/tail", c)
		name, err := to.fillFrom(got, c, dataLevels{test.key, func(keys []string) (string, error) {
			if !slices.Equal(keys, []string{"a", "b"}) {
				return "", errors.New("no such field")
			}
			return test.value, nil
		}})
		if test.refusal != "" {
			if err == nil || !strings.Contains(err.Error(), test.refusal) {
				t.Errorf("%s gave %.40q, %v, want an error with %q", test.to, name, err, test.refusal)
			}
			continue
		}
		if name != test.want || err != nil {
			t.Errorf("%s gave %q, %v, want %q", test.to, name, err, test.want)
		}
		filter, _ := to.fill(got, c)
		if _, ok := to.match(name, c); !ok || !covers(filter, name) {
			t.Errorf("%s matches its own %q: %v, and fills as %q", test.to, name, ok, filter)
		}
	}
}

func TestALevelNamedKeyIsNotData(t *testing.T) {
	from, to := parsePair(t, "a/+/{key}/{dev}", "b/{key}")
	if names := from.levelNames(); to.usesData() || !slices.Equal(names, []string{"", "key", "dev"}) {
		t.Errorf("usesData is %v, and the names are %q", to.usesData(), names)
	}
}

func TestDataPlaceholdersArePartOfARulesIdentity(t *testing.T) {
	seen := map[string]string{}
	for _, text := range []string{"b/{key}", "b/{key}/x", "b/{key}/y", "b/x{key}", "b/{payload.a}", "b/{payload.b}", "b/{client}", "b/+", "b/#"} {
		from, to := parsePair(t, "a/+/#", text)
		targets := (&Rule{from: from, to: []pattern{to}}).targets()
		if other, taken := seen[targets]; taken {
			t.Errorf("%s and %s count as one target", other, text)
		}
		seen[targets] = text
	}
}
