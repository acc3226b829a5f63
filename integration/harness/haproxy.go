package harness

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// StartHAProxy puts a real HAProxy in front of servers until the test ends. Each is the rest of a server line, such
// as "127.0.0.1:1883 send-proxy". It returns the address that leads to each.
func StartHAProxy(t testing.TB, servers ...string) (addresses []string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "haproxy.cfg")
	cmd := exec.Command(Program(t, "haproxy"), "-db", "-f", path)
	config := "global\n maxconn 100\n nbthread 1\ndefaults\n mode tcp\n timeout connect 1m\n timeout client 5m\n timeout server 5m\n"
	for i, server := range servers {
		// HAProxy is given sockets that listen already, so a client can connect before it has started.
		socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		file, err := socket.File()
		if socket.Close(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { file.Close() })
		cmd.ExtraFiles, addresses = append(cmd.ExtraFiles, file), append(addresses, socket.Addr().String())
		config += fmt.Sprintf("listen l%d\n bind fd@%d\n server s %s\n", i, 3+i, server)
	}
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	run := startProcess(t, cmd)
	t.Cleanup(func() {
		if run.kill(); t.Failed() {
			t.Logf("the output of HAProxy:\n%s", run.output.String())
		}
	})
	return addresses
}
