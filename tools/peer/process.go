package peer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/vtmq/vtmq/internal/endpoint"
)

const (
	startTimeout  = 2 * time.Minute
	startInterval = 2 * time.Millisecond
	logFile       = "broker.log"
	logTailBytes  = 2000
)

// Process is a broker in one folder, through any number of restarts.
type Process struct {
	// Server is its MQTT listener. It and PID change with each restart.
	Server  endpoint.Endpoint
	PID     int
	DataDir string

	broker Broker
	dir    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs the broker and returns once it is ready. The caller must Stop it. The end of ctx kills it.
func (b Broker) Start(ctx context.Context) (*Process, error) {
	dir, err := os.MkdirTemp("", "vtmq-bench-")
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", b.Name, err)
	}
	p := &Process{broker: b, dir: dir, DataDir: filepath.Join(dir, "data")}
	if b.data != "" {
		err = os.Rename(b.data, p.DataDir)
	}
	if err == nil {
		err = p.Restart(ctx)
	}
	if err != nil {
		_ = p.Stop() // the failure to start is the one worth reporting
		return nil, err
	}
	return p, nil
}

// Restart kills the broker if it runs, and starts it on the data that it has left.
func (p *Process) Restart(ctx context.Context) error {
	p.Kill()
	err := p.launch(ctx)
	if err == nil {
		err = p.awaitReady(ctx)
	}
	if err != nil {
		log := p.log()
		return fmt.Errorf("start %s: %w\n%s", p.broker.Name, err, bytes.TrimSpace(log[max(len(log)-logTailBytes, 0):]))
	}
	return nil
}

func (p *Process) launch(ctx context.Context) error {
	port, err := freePort()
	if err != nil {
		return err
	}
	s := setup{port: port, dataDir: p.DataDir}
	var trust *tls.Config
	if p.broker.secure {
		s.pemFile = filepath.Join(p.dir, "listener.pem")
		if trust, err = writeCertificate(s.pemFile); err != nil {
			return err
		}
	}
	args, config := p.broker.configure(s)
	p.Server, err = endpoint.Parse("mqtt" + s.forTLS("s") + "://" + loopback(port))
	p.Server.TLS = trust
	if err := cmp.Or(err, os.MkdirAll(p.DataDir, 0o700), os.WriteFile(filepath.Join(p.dir, configFile), []byte(config), 0o600)); err != nil {
		return err
	}
	// A file, unlike a pipe, costs this process nothing while it generates load.
	log, err := os.Create(filepath.Join(p.dir, logFile))
	if err != nil {
		return err
	}
	defer log.Close()
	if err := shareFileLimit(); err != nil {
		return fmt.Errorf("pass on the open file limit: %w", err)
	}

	cmd := exec.CommandContext(ctx, p.broker.binary, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, log, log
	cmd.Env = append(os.Environ(), "HF_HUB_CACHE="+p.dir) // a model that was fetched here would count as vtmq's memory
	if err := cmd.Start(); err != nil {
		return err
	}
	p.PID, p.cmd, p.exited = cmd.Process.Pid, cmd, make(chan struct{})
	go func() {
		_ = cmd.Wait() // the outcome stays in cmd.ProcessState
		close(p.exited)
	}()
	return nil
}

func (p *Process) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for ticks := time.Tick(startInterval); !p.isReady(ctx); {
		select {
		case <-p.exited:
			return fmt.Errorf("it ended with %s", p.cmd.ProcessState)
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w", p.Server, context.Cause(ctx))
		case <-ticks:
		}
	}
	return nil
}

func (p *Process) isReady(ctx context.Context) bool {
	if p.broker.ready != "" {
		return bytes.Contains(p.log(), []byte(p.broker.ready))
	}
	conn, err := p.Server.Dial(ctx)
	return err == nil && conn.Close() == nil
}

// log is what the latest run has printed.
func (p *Process) log() []byte {
	text, _ := os.ReadFile(filepath.Join(p.dir, logFile))
	return text
}

// Signal sends the broker a signal, and does not wait.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill is kill -9.
func (p *Process) Kill() {
	if p.cmd != nil {
		_ = p.cmd.Process.Kill() // fails only if it has already ended
		<-p.exited
	}
}

// Stop kills the broker, since nothing it might save is wanted, and removes its folder.
func (p *Process) Stop() error {
	p.Kill()
	return os.RemoveAll(p.dir)
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", loopback(0))
	if err != nil {
		return 0, fmt.Errorf("find a free port: %w", err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

func loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}
