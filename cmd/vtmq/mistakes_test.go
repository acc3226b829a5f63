package main

import (
	"io"
	"strings"
	"testing"
)

func TestMistakesAreAnsweredWithWhatToType(t *testing.T) {
	// The server's scheme is refused once the arguments have passed, so nothing is dialled.
	t.Setenv("VTMQ_SERVER", "none://127.0.0.1:0")
	const passed = "unknown scheme"
	for line, want := range map[string]string{
		"rename a b":                "forward",
		"forward a b --dryrun":      `did you mean "--dry-run"?`,
		"rules --user admin":        `did you mean "--username"?`,
		"serve -c config.yaml":      `unknown flag "-c"; 'vtmq help serve'`,
		"serve config.yaml":         "too many\nUsage: vtmq serve [--config FILE]",
		"backup":                    "missing\nUsage: vtmq backup FILE",
		"split orders b1=80,b2=20":  `"b1=80,b2" would be one client ID`,
		"split b1=80 b2=20":         "the topic comes first",
		"split --topic b1=80 b2=20": passed,
		"split line/n=1 b2=20":      passed,
		"split orders CN=a,OU=b=20": passed,
		"forward n=1 n=2":           passed,
	} {
		root := newRootCommand()
		root.SetArgs(strings.Fields(line))
		root.SetOut(io.Discard)
		if err := root.Execute(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
