package config

import (
	"strings"
	"testing"
)

func TestValuesComeFromTheEnvironment(t *testing.T) {
	t.Setenv("SITE", "s: [1] # ${SITE}")
	t.Setenv("EMPTY", "")
	for typed, want := range map[string]string{
		"${SITE}": "s: [1] # ${SITE}", `"a/${SITE:-x}/b"`: "a/s: [1] # ${SITE}/b", "'${UNSET:-a:-b}'": "a:-b", "a${EMPTY}${UNSET:-}": "a",
		"${EMPTY:-x}": "x", "$${SITE}": "${SITE}", "$$${SITE}": "$${SITE}", "$me/$SITE/$$/{client}": "$me/$SITE/$$/{client}",
		"a # ${UNSET}": "a", "|\n      ${EMPTY:-x}": "x",
	} {
		if from, errs := readBothWays(copyFrom(typed)); from != [2]string{want, want} {
			t.Errorf("%q: got %q, %v", typed, from, errs)
		}
	}
	for typed, want := range map[string]string{
		"a/${UNSET}": "the environment variable UNSET is not set", "${SITE": "${ must begin", "${1}": "${ must begin",
		"${SITE:?}": "${ must begin", "${UNSET:-${SITE}}": "${ must begin",
	} {
		_, errs := readBothWays(copyFrom(typed))
		for _, err := range errs {
			if err == nil || !strings.HasPrefix(err.Error(), "c.yaml:4: rules.copy.from: "+want) {
				t.Errorf("%q: got %v, want %s", typed, err, want)
			}
		}
	}

	c, err := parse("c.yaml", "limits:\n  max_queue: ${UNSET:-7}\nstorage:\n  min_free: ${UNSET:-auto}\n")
	if err != nil || c.Limits.MaxQueue != 7 || c.Storage.MinFree != Default().Storage.MinFree {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestNoErrorShowsAValueOfTheEnvironment(t *testing.T) {
	t.Setenv("SECRET", `hush"#hush`)
	t.Setenv("KEY", "-----BEGIN hush\nhush//hush")
	for _, text := range []string{
		"log_level: ${SECRET}", "limits:\n  max_queue: 1${SECRET}", "semantic: {open: ['${SECRET}']}", "storage:\n  dir: ${KEY}",
		"remotes: {far: {url: 'mqtt://u:${SECRET}@h:port'}}", copyFrom("${SECRET}"), "rules: [push: {topic: t, url: '${SECRET}'}]",
	} {
		c, err := parse("c.yaml", text)
		if err == nil {
			err = c.CheckRules()
		}
		if err == nil || strings.Contains(err.Error(), "hush") || !strings.HasPrefix(err.Error(), "c.yaml:") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
