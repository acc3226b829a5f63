package integration

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
)

// logMarker has the broker log a line with some text.
func logMarker(b *h.Broker, text string) {
	b.Connect(h.Login{}).Publish(h.Message{Topic: "$SYS/" + text, QoS: 1})
	b.WaitLog(text)
}

func wantLogFile(t *testing.T, b *h.Broker, name, has, lacks string) {
	t.Helper()
	data, err := os.ReadFile(b.Path(name))
	if text := string(data); err != nil || !strings.HasPrefix(text, "time=") || !strings.Contains(text, has) || strings.Contains(text, lacks) {
		t.Errorf("%s should have %q and not %q: %v\n%q", name, has, lacks, err, text)
	}
}

func TestLogFileWithLogrotate(t *testing.T) {
	t.Parallel()
	for name, directives := range map[string]string{
		"create": "create\npostrotate\nkill -HUP $PID\nendscript", "nocreate": "nocreate\npostrotate\nkill -HUP $PID\nendscript", "copytruncate": "copytruncate",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			logrotate, b := h.Program(t, "logrotate"), h.Start(t, h.Options{Config: "log_file: vtmq.log"})
			logMarker(b, "early")
			if err := os.Chmod(b.Dir, 0o700); err != nil { // logrotate refuses a folder that others can write to
				t.Fatal(err)
			}
			directives := strings.ReplaceAll(directives, "$PID", fmt.Sprint(b.PID()))
			b.WriteFile("rotate.conf", fmt.Sprintf("%q {\nrotate 1\n%s\n}\n", b.Path("vtmq.log"), directives))
			if output, err := exec.Command(logrotate, "--force", "--state", b.Path("state"), b.Path("rotate.conf")).CombinedOutput(); err != nil {
				t.Fatalf("logrotate: %v: %s", err, output)
			}
			if name != "copytruncate" {
				b.WaitLog("msg=reloaded")
			}
			logMarker(b, "afterwards")
			wantLogFile(t, b, "vtmq.log.1", "$SYS/early", "$SYS/afterwards")
			wantLogFile(t, b, "vtmq.log", "$SYS/afterwards", "$SYS/early")
		})
	}
}

func TestLogFileOutlastsMistakes(t *testing.T) {
	t.Parallel()
	b := h.Prepare(t, h.Options{Config: "log_file: logs/vtmq.log"})
	rename := func(from, to string) {
		if err := os.Rename(b.Path(from), b.Path(to)); err != nil {
			t.Fatal(err)
		}
	}
	wantExit(t, b.CLI("check"), 1, "log_file", "logs")
	wantStartRefused(t, b, "log_file", "logs/vtmq.log")
	b.WriteFile("logs/other", "")
	wantExit(t, b.CLI("check"), 0, "is valid")
	if _, err := os.Stat(b.Path("logs/vtmq.log")); err == nil {
		t.Error("check has made the log file")
	}

	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer busy.Close()
	wantExit(t, b.CLI("serve", "--http", busy.Addr().String()), 1, "in use")
	wantLogFile(t, b, "logs/vtmq.log", "in use", "msg=ready")

	b.Start()
	rename("logs/vtmq.log", "logs/old.log")
	b.WriteFile("config.yaml", "log_file: [")
	hangUp(b, "reload refused")
	wantLogFile(t, b, "logs/vtmq.log", "reload refused", "msg=ready")
	rename("logs", "moved")
	hangUp(b, "cannot open the log file")
	wantLogFile(t, b, "moved/vtmq.log", "cannot open the log file", "msg=ready")
}

func TestLogFormatJSON(t *testing.T) {
	t.Parallel()
	wantExit(t, h.Prepare(t, h.Options{Config: "log_format: xml"}).CLI("check"), 1, "neither text nor json")
	b := h.Prepare(t, h.Options{Config: "log_format: json\nlog_file: vtmq.log\nrules: [{forward: {from: 'a\"', to: b}}]"})
	b.Launch()
	b.WaitLog(`"msg":"ready"`, `"rules":1`)
	b.Stop()
	file, err := os.ReadFile(b.Path("vtmq.log"))
	h.Equal(t, fmt.Sprint("the file, read with the error ", err), string(file), b.Log())
	for line := range strings.Lines(b.Log()) {
		var entry struct{ Time, Level, Msg string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time == "" || entry.Level == "" || entry.Msg == "" {
			t.Errorf("the line %q: %v", line, err)
		}
	}
}
