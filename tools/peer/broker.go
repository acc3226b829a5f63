// Package peer runs brokers as child processes, for comparisons and tests.
//
// Each starts empty, in a temporary folder, on a free loopback port, and takes anonymous
// clients. Mosquitto and FlashMQ are tuned: Nagle's algorithm is off, and their queues take
// all that a shape has outstanding. Stopping a broker leaves no process and no files behind.
package peer

import (
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

const (
	natsVersion = "v2.15.3"
	inMemory    = "acknowledges from memory"
)

// ErrNotInstalled means that a broker which is not built on demand is missing.
var ErrNotInstalled = errors.New("not installed")

// Broker is a broker program that is ready to start.
type Broker struct {
	Name    string
	Version string
	Caveat  string // what a reader of its figures should know; may be empty

	binary string
	secure bool
	data   string // a folder to start from, or empty
	// ready, if not empty, is what the broker logs once it serves. Any other is ready when its port accepts.
	ready string
	// configure returns the arguments, and the text to write to configFile.
	configure func(setup) (args []string, config string)
	// join returns the config lines of one node of a cluster. It is nil for a broker that has none.
	join func(name, listen string, all []string) string
	// leads, if not nil, reports whether a node is the one that all messages go through.
	leads func(ctx context.Context, address, name string) bool
}

// A setup is what differs between the starts of a broker.
type setup struct {
	port    int
	dataDir string
	// pemFile has the listener's certificate and key. It is empty for a plain listener.
	pemFile string
}

// forTLS fills the PEM file into config lines, or returns nothing for a plain listener.
func (s setup) forTLS(lines string) string {
	if s.pemFile == "" {
		return ""
	}
	return strings.ReplaceAll(lines, "PEM", s.pemFile)
}

// With is the broker with more lines in its config file.
func (b Broker) With(lines string) Broker {
	defaults := b.configure
	b.configure = func(s setup) ([]string, string) {
		args, config := defaults(s)
		return args, config + lines
	}
	return b
}

// Variant is With, under a name that says what is different.
func (b Broker) Variant(name, lines string) Broker {
	b.Name, b.Caveat = name, ""
	return b.With(lines)
}

// configFile is relative to the broker's working directory.
const configFile = "broker.conf"

// build builds a command of the module that holds the working directory into dir.
func build(ctx context.Context, dir, command string) (binary string, _ error) {
	binary = filepath.Join(dir, filepath.Base(command))
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/vtmq/vtmq/"+command).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", command, err, output)
	}
	return binary, nil
}

// Floor builds tools/floor into dir.
func Floor(ctx context.Context, dir string) (Broker, error) {
	if runtime.GOOS != "linux" {
		return Broker{}, fmt.Errorf("the floor is %w: it needs Linux", ErrNotInstalled)
	}
	binary, err := build(ctx, dir, "tools/floor")
	configure := func(s setup) ([]string, string) { return []string{strconv.Itoa(s.port)}, "" }
	return Broker{Name: "floor", Caveat: "is no broker, and only reads and writes the sockets", binary: binary, configure: configure}, err
}

// Vtmq builds vtmq into dir.
func Vtmq(ctx context.Context, dir string) (Broker, error) { return VtmqAt(ctx, "", dir) }

// VtmqAt is Vtmq for a binary that is built already, such as another release. If that is empty, it builds one.
func VtmqAt(ctx context.Context, binary, dir string) (_ Broker, err error) {
	if binary == "" {
		binary, err = build(ctx, dir, "cmd/vtmq")
	} else {
		binary, err = filepath.Abs(binary)
	}
	if err != nil {
		return Broker{}, err
	}
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return Broker{}, fmt.Errorf("read vtmq's version: %w", err)
	}
	configure := func(s setup) ([]string, string) {
		listener := fmt.Sprintf("listeners: [{url: 'mqtt%s://%s'%s}]\n", s.forTLS("s"), loopback(s.port), s.forTLS(", cert: 'PEM', key: 'PEM'"))
		return []string{"serve", "--data", s.dataDir, "--http", "off", "--config", configFile}, listener
	}
	join := func(name, listen string, all []string) string {
		return fmt.Sprintf("cluster: {name: %s, listen: %q, peers: [%s], secret: only-on-loopback-for-a-benchmark}\n", name, listen, quoted("", all))
	}
	leads := func(ctx context.Context, address, name string) bool {
		output, _ := exec.CommandContext(ctx, binary, "cluster", "--server", address).Output() // with no answer, it does not lead
		return regexp.MustCompile(`(?m)^` + name + `\b.*\bleader\b`).Match(output)
	}
	return Broker{Name: "vtmq", Version: info.Main.Version, binary: binary, ready: "msg=ready", configure: configure, join: join, leads: leads}, nil
}

// MQTT needs a server name and JetStream. The NATS protocol cannot be turned
// off, so it gets a random loopback port.
const natsConfig = `server_name: bench%d
listen: "127.0.0.1:-1"
jetstream { store_dir: %q%s }
mqtt { listen: %q%s }
`

// NATS installs nats-server into the user's cache folder, unless it is already there.
// With synced, it syncs before it acknowledges.
func NATS(ctx context.Context, synced bool) (Broker, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return Broker{}, fmt.Errorf("find a folder for nats-server: %w", err)
	}
	dir := filepath.Join(cache, "vtmq", "nats-server-"+natsVersion)
	binary := filepath.Join(dir, "nats-server")
	if _, err := exec.LookPath(binary); err != nil {
		install := exec.CommandContext(ctx, "go", "install", "github.com/nats-io/nats-server/v2@"+natsVersion)
		install.Env = append(os.Environ(), "GOBIN="+dir)
		if output, err := install.CombinedOutput(); err != nil {
			return Broker{}, fmt.Errorf("install nats-server %s: %w\n%s", natsVersion, err, output)
		}
	}
	b := Broker{Name: "NATS", Version: askVersion(ctx, binary, "--version"), binary: binary}
	var sync string
	if synced {
		b.Name, sync = "NATS, synced", ", sync_interval: always"
	} else {
		b.Caveat = "writes QoS 1 messages to files, but acknowledges without syncing them"
	}
	b.configure = func(s setup) ([]string, string) {
		return []string{"--config", configFile}, fmt.Sprintf(natsConfig, s.port, s.dataDir, sync, loopback(s.port),
			s.forTLS(", tls { cert_file: 'PEM', key_file: 'PEM' }"))
	}
	b.join = func(_, listen string, all []string) string {
		return fmt.Sprintf("cluster { name: bench, listen: %q, routes: [%s] }\n", listen, quoted("nats://", all))
	}
	return b, nil
}

// Started by root, Mosquitto would change to a user who cannot read the key.
const mosquittoConfig = `user root
allow_anonymous true
set_tcp_nodelay true
max_queued_messages 0
max_inflight_messages 1024
listener %d 127.0.0.1
%s`

// Mosquitto finds an installed Mosquitto.
func Mosquitto(ctx context.Context) (Broker, error) {
	binary, err := findInstalled("mosquitto")
	if err != nil {
		return Broker{}, err
	}
	configure := func(s setup) ([]string, string) {
		return []string{"-c", configFile}, fmt.Sprintf(mosquittoConfig, s.port, s.forTLS("certfile PEM\nkeyfile PEM\n"))
	}
	return Broker{
		Name: "Mosquitto", Version: askVersion(ctx, binary, "-h"), binary: binary, configure: configure,
		Caveat: inMemory,
	}, nil
}

const flashMQConfig = `allow_anonymous true
storage_dir %s
max_qos_msg_pending_per_client 65535
max_qos_bytes_pending_per_client 100000000
listen {
  protocol mqtt
  inet_protocol ip4
  inet4_bind_address 127.0.0.1
  port %d
  tcp_nodelay true
  %s
}
`

// FlashMQ finds an installed FlashMQ.
func FlashMQ(ctx context.Context) (Broker, error) {
	binary, err := findInstalled("flashmq")
	if err != nil {
		return Broker{}, err
	}
	configure := func(s setup) ([]string, string) {
		return []string{"--config-file", configFile}, fmt.Sprintf(flashMQConfig, s.dataDir, s.port, s.forTLS("fullchain PEM\n  privkey PEM"))
	}
	return Broker{Name: "FlashMQ", Version: askVersion(ctx, binary, "--version"), binary: binary, configure: configure, Caveat: inMemory}, nil
}

// findInstalled also looks in /usr/sbin, where Debian puts daemons but which it
// leaves off an ordinary user's PATH.
func findInstalled(name string) (string, error) {
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is %w: it is neither on PATH nor in /usr/sbin", name, ErrNotInstalled)
}

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

func askVersion(ctx context.Context, binary, flag string) string {
	// Mosquitto exits with a failure after printing its version, so only the output counts.
	output, _ := exec.CommandContext(ctx, binary, flag).CombinedOutput()
	if version := versionPattern.Find(output); version != nil {
		return string(version)
	}
	return "(unknown version)"
}
