// Package egresstest has the other ends that tests of pushes and proxies need, all on loopback.
package egresstest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	st "github.com/vtmq/vtmq/storage/storagetest"
)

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
	st.Must(t, err)
	_, port, _ := net.SplitHostPort(m.Address)
	config := fmt.Sprintf("user %s\nlistener %s 127.0.0.1\nallow_anonymous true\n%s\n", me.Username, port, lines)
	st.Must(t, os.WriteFile(filepath.Join(m.Dir, "mosquitto.conf"), []byte(config), 0o600))
	for name, text := range files {
		st.Must(t, os.WriteFile(filepath.Join(m.Dir, name), []byte(text), 0o600))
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
	st.Must(m.t, err)
	defer log.Close()
	cmd := exec.Command("mosquitto", "-c", "mosquitto.conf")
	cmd.Dir, cmd.Stdout, cmd.Stderr = m.Dir, log, log
	st.Must(m.t, cmd.Start())
	m.cmd = cmd
	st.Eventually(m.t, "Mosquitto listens", func() bool {
		conn, err := net.Dial("tcp", m.Address)
		return err == nil && conn.Close() == nil
	})
	return m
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
	st.Must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// Serve runs handle for each connection to a new port. At the end of the test it calls hangUp, and waits for them.
func Serve(t testing.TB, handle func(net.Conn), hangUp func()) (address string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	st.Must(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() { handle(conn) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		hangUp()
		running.Wait()
	})
	return listener.Addr().String()
}
