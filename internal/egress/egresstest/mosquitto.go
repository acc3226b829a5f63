// Package egresstest has the other ends that tests of pushes and proxies need, all on loopback.
package egresstest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// timeout bounds every wait. Only a failing test spends it.
const timeout = 45 * time.Second

// A Mosquitto is a real one, with its default limits, that keeps its port over restarts.
type Mosquitto struct {
	Address string
	// Dir is its working folder, to which paths in its config are relative.
	Dir string

	t   testing.TB
	cmd *exec.Cmd
}

// NewMosquitto prepares one, or skips the test. The lines follow its listener in its config.
func NewMosquitto(t testing.TB, lines string, files map[string]string) *Mosquitto {
	t.Helper()
	if _, err := exec.LookPath("mosquitto"); err != nil || testing.Short() {
		t.Skip("this test runs mosquitto, which -short leaves out and which must be on PATH")
	}
	m := &Mosquitto{Address: FreeAddress(t), Dir: t.TempDir(), t: t}
	me, err := user.Current()
	must(t, err)
	_, port, _ := net.SplitHostPort(m.Address)
	config := fmt.Sprintf("user %s\nlistener %s 127.0.0.1\nallow_anonymous true\n%s\n", me.Username, port, lines)
	must(t, os.WriteFile(filepath.Join(m.Dir, "mosquitto.conf"), []byte(config), 0o600))
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(m.Dir, name), []byte(text), 0o600))
	}
	t.Cleanup(func() {
		if m.Stop(); t.Failed() {
			log := m.Log()
			t.Logf("the end of Mosquitto's log:\n%s", log[max(0, len(log)-2000):])
		}
	})
	return m
}

// Start returns once the port is open.
func (m *Mosquitto) Start() *Mosquitto {
	m.t.Helper()
	log, err := os.Create(filepath.Join(m.Dir, "log"))
	must(m.t, err)
	defer log.Close()
	cmd := exec.Command("mosquitto", "-c", "mosquitto.conf")
	cmd.Dir, cmd.Stdout, cmd.Stderr = m.Dir, log, log
	must(m.t, cmd.Start())
	m.cmd = cmd
	for deadline := time.Now().Add(timeout); ; time.Sleep(5 * time.Millisecond) {
		conn, err := net.Dial("tcp", m.Address)
		if err == nil {
			must(m.t, conn.Close())
			return m
		}
		if time.Now().After(deadline) {
			m.t.Fatalf("Mosquitto does not listen: %v", err)
		}
	}
}

// Stop lets it save its state, if its config says to.
func (m *Mosquitto) Stop() {
	if m.cmd != nil {
		_ = m.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has ended
		_ = m.cmd.Wait()
		m.cmd = nil
	}
}

// Log is what the latest run has printed.
func (m *Mosquitto) Log() string {
	text, _ := os.ReadFile(filepath.Join(m.Dir, "log"))
	return string(text)
}

// FreeAddress is a loopback address on which nothing listens just now.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
