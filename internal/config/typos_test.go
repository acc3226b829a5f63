package config

import (
	"strings"
	"testing"
)

// readBothWays reads rules as a config and as a file for apply, and returns the first rule's from as each has it.
func readBothWays(text string) (from [2]string, errs [2]error) {
	c, err := parse("c.yaml", text)
	if errs[0] = err; err == nil && len(c.Rules) > 0 {
		from[0] = c.Rules[0].From
	}
	items, err := ReadRules("c.yaml", strings.NewReader(text))
	if errs[1] = err; err == nil && len(items) > 0 {
		from[1] = items[0].From
	}
	return from, errs
}

// copyFrom is a file with a value as typed on its line 4.
func copyFrom(typed string) string { return "rules:\n- copy:\n    to: x/#\n    from: " + typed + "\n" }

func TestTyposAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		copyFrom("“w/a”"):                                 "c.yaml:4: the curly quote “",
		copyFrom("‘w/a’"):                                 "c.yaml:4: the curly quote ‘",
		copyFrom("„w/a“"):                                 "c.yaml:4: the curly quote „",
		copyFrom("w/a”"):                                  "c.yaml:4: the curly quote ”",
		"rules:\n- copy: {from: a, to: [“b”]}":            "c.yaml:2: the curly quote",
		copyFrom(`"w/a”`):                                 "c.yaml:4: the curly quote ”",
		"rules:\n- copy:\n    from: 'a’\n    to: 'b'":     "c.yaml:3: the curly quote ’",
		copyFrom("k\xfcche"):                              "c.yaml:4: this line is not UTF-8",
		copyFrom("w/a\u00a0"):                             "c.yaml:4: this line has a no-break or other special space (U+00A0)",
		copyFrom("\u202fw/a"):                             "c.yaml:4: this line has a no-break or other special space (U+202F)",
		copyFrom("w/a\u200b  # why"):                      "c.yaml:4: this line has a no-break",
		copyFrom("\"w/a\"\u00a0"):                         "c.yaml:4: this line has a no-break",
		"rules:\n\u00a0\u00a0- copy: {}":                  "c.yaml:2: this line has a no-break",
		"rules:\n-\u00a0copy: {}":                         "c.yaml:2: this line has a no-break",
		"rules:\n- copy:\n    from:\u00a0a":               "c.yaml:3: this line has a no-break",
		"rules:\n- split: {topic: t, weights: {“w1”: 1}}": "c.yaml:2: the curly quote",
		copyFrom("w/ #"):                                  "c.yaml:4: a # after a space starts a comment",
		copyFrom("w/   # all of w"):                       "c.yaml:4: a # after a space starts a comment",
		"rules:\n- copy: {from: w/ #, to: x}":             "c.yaml:2: a # after a space starts a comment",
		"":                                                "c.yaml: the file is empty",
		" \n\n# only a comment\n":                         "c.yaml: the file is empty",
		"---\n":                                           "c.yaml: the file is empty",
	} {
		_, errs := readBothWays(text)
		for _, err := range errs {
			if err == nil || !strings.HasPrefix(err.Error(), want) {
				t.Errorf("%q: got %v, want %s", text, err, want)
			}
		}
	}
}

func TestTheRestOfAPasswordIsNotShownAsAKey(t *testing.T) {
	for _, text := range []string{"auth: {admin_password: ab,hidden}", "auth: {admin_password: ab, hidden}", "auth: {admin_password: ab,hidden: x}"} {
		if _, err := parse("c.yaml", text); err == nil || strings.Contains(err.Error(), "hidden") || !strings.Contains(err.Error(), "needs quotes") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestWhatIsMeantStaysAsTyped(t *testing.T) {
	for typed, want := range map[string]string{
		`"“w/a”"`: "“w/a”", "'w/a\u00a0'": "w/a\u00a0", `"w/ #"`: "w/ #", `"w/" # why`: "w/", "w/\n    # why": "w/",
		"w/# # why": "w/#", "w/l’eau": "w/l’eau", "w/“a”": "w/“a”", "w/a\u00a0b": "w/a\u00a0b", "|\n      “w”": "“w”",
	} {
		if from, errs := readBothWays(copyFrom(typed)); from != [2]string{want, want} {
			t.Errorf("%q: got %q, %v", typed, from, errs)
		}
	}
	if _, err := parse("c.yaml", "storage:\n  dir: data/ # why\nrules:\n- push:\n    topic: t\n    url: http://h/ # why\n"); err != nil {
		t.Error(err)
	}
}
