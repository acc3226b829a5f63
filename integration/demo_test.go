package integration

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// A demoRun is vtmq demo on free ports, in a folder whose config.yaml it must not read.
type demoRun struct {
	cmd           *exec.Cmd
	temp          string
	output        func() string
	console, mqtt string
}

func startDemo(t *testing.T, flags ...string) demoRun {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "config.yaml"), []byte("not: valid"), 0o600); err != nil {
		t.Fatal(err)
	}
	log, err := os.Create(filepath.Join(dir, "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	d := demoRun{cmd: exec.Command(h.Binary(), append([]string{"demo", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}, flags...)...), temp: t.TempDir()}
	d.cmd.Dir, d.cmd.Env, d.cmd.Stdout, d.cmd.Stderr = dir, append(os.Environ(), "TMPDIR="+d.temp, h.NoModel), log, log
	d.output = func() string {
		text, _ := os.ReadFile(log.Name())
		return string(text)
	}
	if err := d.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = d.cmd.Process.Kill() // both fail if the test has stopped it
		_ = d.cmd.Wait()
		if t.Failed() {
			t.Logf("the demo printed:\n%s", d.output())
		}
	})
	h.Eventually(t, "the demo's guide", func() bool { return strings.Contains(d.output(), "Ctrl-C") })
	d.console, d.mqtt = regexp.MustCompile(`http://\S+`).FindString(d.output()), regexp.MustCompile(`mqtt://\S+`).FindString(d.output())
	return d
}

func TestDemoCommandsWorkAndItLeavesNothing(t *testing.T) {
	t.Parallel()
	d := startDemo(t)
	conn, err := net.Dial("tcp", strings.TrimPrefix(d.mqtt, "mqtt://"))
	if err != nil {
		t.Fatal(err)
	}
	onNew := h.NewClient(t, conn).MustConnect(h.Login{}).Subscribe(0, "v2/#")

	suggested := regexp.MustCompile(`(?m)^  vtmq (.*)$`).FindAllStringSubmatch(d.output(), -1)
	h.Equal(t, "suggested commands", len(suggested), 3)
	for i, line := range suggested {
		args := strings.Fields(strings.ReplaceAll(line[1], "'", ""))
		wantExit(t, h.Run(t, h.Command{Args: args, Env: []string{"VTMQ_SERVER=" + d.mqtt}}), 0)
		if i == 0 {
			h.Contains(t, "a renamed message", onNew.Receive().Line(), "v2/factory/line1/", `"temp"`)
		}
	}

	if err := d.cmd.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	if err := d.cmd.Wait(); err != nil {
		t.Errorf("the demo ended with %v", err)
	}
	left, _ := os.ReadDir(d.temp)
	h.Equal(t, "temporary files left", len(left), 0)
}

func TestDemoGuidesToAFirstRename(t *testing.T) {
	t.Parallel()
	page := openConsole(t, startDemo(t).console)
	page.click("Try this rename")
	page.click("Start the migration")
	page.waitText("Move the clients")
	page.waitIn("On the new name", "sensor-press")
	page.visit("")
	page.waitUntil(`document.querySelector('.node[title=dashboard-v2]') && document.querySelector('.edge[data-kind=forward]')`)
	// The old route must leave the map at once, also where a condition was tested on it.
	page.waitUntil(`!document.querySelector('.node[data-node=topic][title="factory/line1/oven/temp"]')`)
	shown := map[string]string{"bridges": "Connected", "unrouted": "wtr_ingr", "recorded": "The plot has", "quotas": "web-shop", "users": "vtmq demo --logins"}
	for _, path := range consolePages {
		page.visit(path)
		page.waitText(shown[path])
	}
}

func TestDemoWithLoginsHasTenantsAndABan(t *testing.T) {
	t.Parallel()
	d := startDemo(t, "--logins")
	env := append(regexp.MustCompile(`VTMQ_(USERNAME|PASSWORD)=\S+`).FindAllString(d.output(), -1), "VTMQ_SERVER="+d.mqtt)
	for command, want := range map[string]string{"tenants": "globex", "users": "acme-devices", "bans": "stolen-tablet", "clients": "$tenant/acme/thermostat"} {
		h.Contains(t, command, h.Run(t, h.Command{Args: []string{command}, Env: env}).String(), want)
	}
}

func TestDemoStaysOnLoopback(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"--listen", "0.0.0.0:0", "--http", "127.0.0.1:0"}, {"--listen", "127.0.0.1:0", "--http", "0.0.0.0:0"}} {
		wantExit(t, h.Run(t, h.Command{Args: append([]string{"demo"}, args...)}), 1, "loopback only")
	}
}
