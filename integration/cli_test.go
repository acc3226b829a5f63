package integration

import (
	"fmt"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// tableRows gives each line with single spaces between its cells.
func tableRows(table string) (rows []string) {
	for line := range strings.Lines(table) {
		rows = append(rows, strings.Join(strings.Fields(line), " "))
	}
	return rows
}

func TestCLIPrintsRulesAsATable(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	const header = "ID KIND FROM TO CLIENT USER OWNER MESSAGES DETAILS"
	h.Equal(t, "with no rules", b.MustCLI("rules"), "no rules\n")
	all := []string{header}
	for _, test := range []struct {
		args []string
		row  string
	}{
		{[]string{"forward", "old/#", "new/#"}, "r1 forward old/# new/# - - operator"},
		{[]string{"copy", "new/#", "archive/#", "audit/#"}, "r2 copy new/# archive/#, audit/# - - operator"},
		{[]string{"bind", "--client", "sensor-*", "sensors/{client}/#"}, "r3 bind $me/# sensors/{client}/# sensor-* - operator"},
		{[]string{"bind", "--user", "u", "temp", "plant/{client}/temp"}, "r4 bind temp plant/{client}/temp - u operator"},
		{[]string{"subscribe", "--client", "valve1", "commands/valve1/#", "$me/#"}, "r5 subscribe commands/valve1/# $me/# valve1 - operator"},
		{[]string{"forward", "--to", "温度", "--from", "red\u202e"}, `r6 forward red\u202e 温度 - - operator`},
	} {
		test.row += " 0 " + map[bool]string{true: "nobody uses the old name", false: "-"}[test.args[0] == "forward"]
		h.EqualSlices(t, test.args[0], tableRows(b.MustCLI(test.args...)), []string{header, test.row, fmt.Sprint("this is change ", len(all))})
		all = append(all, test.row)
	}
	h.EqualSlices(t, "rules", tableRows(b.MustCLI("rules")), all)
	b.MustCLI("remove", "r6")
	h.EqualSlices(t, "rules after remove", tableRows(b.MustCLI("rules")), all[:6])
	h.Contains(t, "replacing", b.MustCLI("forward", "old/#", "newer/#"), "replaces r1")
}

func TestCLIPrintsTheReplyWithJSON(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	made := h.ParseReply(t, b.MustCLI("forward", "a/#", "b/#", "--json"))
	if listed := h.ParseReply(t, b.MustCLI("rules", "--json")); !made.OK || len(listed.Rules) != 1 || listed.Rules[0].ID != made.ID {
		t.Errorf("made %+v, then listed %+v", made, listed)
	}
	result := b.CLI("forward", "b/#", "a/#", "--json")
	h.Equal(t, "exit code of a refusal", result.Code, 1)
	h.Contains(t, "error", h.ParseReply(t, result.Stdout).Error, "loop", made.ID)
}

func TestCLIFailsWithItsReason(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{})
	for reason, args := range map[string][]string{
		"drops a wildcard":     {"forward", "a/+", "b"},
		`needs the field "to"`: {"forward", "a"},
		"--client or --user":   {"bind", "a", "b"},
		"means every client":   {"subscribe", "a"},
		"too many":             {"remove", "r1", "r2"},
		"r404":                 {"remove", "r404"},
		"nobody":               {"kick", "nobody"},
		"unknown command":      {"forwad", "a", "b"},
		"unknown flag":         {"rules", "--jsn"},
		"--server":             {"rules", "--server", "gopher://127.0.0.1:0"},
	} {
		if result := b.CLI(args...); result.Code != 1 || result.Stdout != "" || !strings.Contains(result.Stderr, reason) {
			t.Errorf("vtmq %q: %s\nwant exit 1 and only %q on stderr", args, result, reason)
		}
	}
	h.Equal(t, "rules", b.MustCLI("rules"), "no rules\n")
}

func TestCLIServerFlagWinsOverTheEnvironment(t *testing.T) {
	t.Parallel()
	ignored, b := h.Start(t, h.Options{}), h.Start(t, h.Options{Listen: h.WithWebSocket})
	b.MustCLI("forward", "here", "there")
	for _, server := range []string{b.URL("mqtt"), b.Address("mqtt"), b.URL("ws")} {
		h.Contains(t, "rules of "+server, ignored.MustCLI("rules", "--server", server), "there")
	}
}
