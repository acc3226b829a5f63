package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

const (
	alertsFile    = "../packaging/alerts.yaml"
	dashboardFile = "../packaging/grafana.json"
)

func shippedFile(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.Command(h.Program(t, "promtool"), args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %q: %v\n%s", args, err, output)
	}
}

func TestPromtoolAcceptsTheAlertsAndTheDashboardsQueries(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal(shippedFile(t, dashboardFile), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("the dashboard has %d panels: %v", len(dashboard.Panels), err)
	}
	// promtool checks only rules, so each query becomes one.
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: query_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	queries := filepath.Join(t.TempDir(), "queries.yaml")
	if err := os.WriteFile(queries, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "", "check", "rules", alertsFile, queries)
	promtool(t, "", "test", "rules", "testdata/alerts_test.yaml")
}

func TestTheAlertsAndTheDashboardUseMetricsThatExist(t *testing.T) {
	t.Parallel()
	options := tenantOptions()
	options.HTTP = true
	options.Config += h.ClusterSection{Name: "alone", Listen: h.NodeAddress(t)}.String()
	b := h.Start(t, options)
	addTenants(b, "acme").MustControl("push", `{"topic":"never","url":"http://127.0.0.1:1/","name":"named"}`)
	b.Connect(asUser("acme", "device")).Pub("t", "1")

	metrics := httpGet(t, b, "/metrics").body
	promtool(t, metrics, "check", "metrics")
	used := string(shippedFile(t, alertsFile)) + string(shippedFile(t, dashboardFile))
	for _, name := range regexp.MustCompile(`(vtmq|process)_\w+`).FindAllString(used, -1) {
		if !strings.Contains(metrics, "\n"+name+" ") && !strings.Contains(metrics, "\n"+name+"{") {
			t.Errorf("/metrics has no %s", name)
		}
	}
	for reason := range strings.SplitSeq(regexp.MustCompile(`reason=~"([\w|]+)"`).FindStringSubmatch(used)[1], "|") {
		h.Contains(t, "the metrics", metrics, `vtmq_drops_total{reason="`+reason+`"}`)
	}
}
