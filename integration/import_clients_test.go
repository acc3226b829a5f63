package integration

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// Each client publishes on old/out what it gets on old/in, and runs untouched from before the move until after the rename.
func TestRealClientsWorkAcrossAMoveAndARename(t *testing.T) {
	t.Parallel()
	const user = "device"
	mqttJS := func(t *testing.T, url string) *exec.Cmd {
		return h.Node(t, "mqtt", "testdata/clients/echo.js", url, user, passwordOf(user))
	}
	for name, command := range map[string]func(t *testing.T, port, webPort int) *exec.Cmd{
		"Paho for Python": func(t *testing.T, port, _ int) *exec.Cmd {
			return h.Python(t, "paho", "testdata/clients/echo.py", strconv.Itoa(port), user, passwordOf(user))
		},
		"MQTT.js":                func(t *testing.T, port, _ int) *exec.Cmd { return mqttJS(t, "mqtt://"+loopback(port)) },
		"MQTT.js over WebSocket": func(t *testing.T, _, webPort int) *exec.Cmd { return mqttJS(t, "ws://"+loopback(webPort)+"/mqtt") },
		"Node-RED":               func(t *testing.T, port, _ int) *exec.Cmd { return nodeRED(t, port, user) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			port, webPort := steadyPort(t), steadyPort(t)
			client := command(t, port, webPort)
			old := startOldBroker(t, port, fmt.Sprintf("password_file users\nacl_file rights\nlistener %d 127.0.0.1\nprotocol websockets\nsocket_domain ipv4\n"+
				"listener %d 127.0.0.1", webPort, port), map[string]string{
				"users": passwordFile(user, "app"), "rights": "user device\ntopic read old/in\ntopic write old/out\nuser app\ntopic old/#\ntopic new/#",
			})
			runUntilTheEnd(t, client)
			login := h.Login{ID: "app", User: "app", Password: passwordOf("app"), Resume: true}
			app := dialPort(t, port).MustConnect(login).Subscribe(1, "old/out")
			app.Retain("old/in", "hello")
			app.ReceiveUntil("hello")
			app.Disconnect()

			b, report := importFrom(t, old)
			addOperator(t, b, report, "pw")
			b.Start()
			app = dialPort(t, port).MustConnect(login)
			// At QoS 1, an earlier answer may come again.
			wantAnswer := func(from, payload string) {
				app.Pub(from+"/in", payload)
				p := app.Receive()
				for p.Payload != payload {
					p = app.Receive()
				}
				h.Equal(t, "the topic of the answer", p.Topic, from+"/out")
			}
			wantAnswer("old", "moved \x00\xff")

			b.MustCLI("forward", "old/#", "new/#", "--server", "admin:pw@"+loopback(port))
			wantAnswer("old", "renamed")
			app.Unsubscribe("old/out")
			app.Subscribe(1, "new/out")
			wantAnswer("new", "by the new name")
			h.EqualSlices(t, "refusals", b.LogLines("refused"), nil)
		})
	}
}

func TestPahoForPythonConnectsUnderTheLargestPacketLimit(t *testing.T) {
	t.Parallel()
	port := steadyPort(t)
	client := h.Python(t, "paho", "testdata/clients/echo.py", strconv.Itoa(port), "user", "password")
	b := h.Start(t, h.Options{Config: "limits: {max_packet_size: 268435460}", Listen: []string{loopback(port)}})
	app := b.Connect(h.Login{}).Subscribe(1, "old/out")
	app.Retain("old/in", "hello")
	runUntilTheEnd(t, client)
	h.Equal(t, "the answer", app.Receive().Payload, "hello")
}

// nodeRED runs a flow of an MQTT in and an MQTT out node, with no editor and so no port of its own.
func nodeRED(t *testing.T, port int, user string) *exec.Cmd {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{
		"settings.js": `module.exports = {flowFile: "flows.json", credentialSecret: false, httpAdminRoot: false, httpNodeRoot: false,
			nodesIncludes: ["10-mqtt.js"], mqttReconnectTime: 200, telemetry: {enabled: false}, externalModules: {palette: {allowInstall: false}}}`,
		"flows.json": fmt.Sprintf(`[{"id": "tab", "type": "tab"},
			{"id": "broker", "type": "mqtt-broker", "broker": "127.0.0.1", "port": "%d", "clientid": "echo", "cleansession": false, "protocolVersion": "4"},
			{"id": "in", "z": "tab", "type": "mqtt in", "broker": "broker", "topic": "old/in", "qos": "1", "datatype": "buffer", "wires": [["out"]]},
			{"id": "out", "z": "tab", "type": "mqtt out", "broker": "broker", "topic": "old/out", "qos": "1", "retain": "false", "wires": []}]`, port),
		"flows_cred.json": fmt.Sprintf(`{"broker": {"user": %q, "password": %q}}`, user, passwordOf(user)),
	} {
		st.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return h.Node(t, "node-red", h.Library(t, "node_modules/node-red/red.js"), "--userDir", dir, "--settings", filepath.Join(dir, "settings.js"))
}

// runUntilTheEnd starts a command that the end of the test kills, and shows its output if the test fails.
func runUntilTheEnd(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	st.Must(t, cmd.Start())
	t.Cleanup(func() {
		if err := cmd.Wait(); t.Failed() {
			t.Logf("the client ended with %v, and printed:\n%s", err, &output)
		}
	})
}
