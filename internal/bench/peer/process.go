package peer

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

const (
	startTimeout  = 30 * time.Second
	startInterval = 10 * time.Millisecond
	logFile       = "broker.log"
	logTailBytes  = 2000
)

// Process is a running broker.
type Process struct {
	Address string // host:port of its MQTT listener
	PID     int

	dir    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs the broker and returns once its port accepts. The caller must Stop it.
func (b Broker) Start(ctx context.Context) (*Process, error) {
	dir, err := os.MkdirTemp("", "vtmq-bench-")
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", b.Name, err)
	}
	p := &Process{dir: dir, exited: make(chan struct{})}
	if err = p.launch(b); err == nil {
		err = p.awaitPort(ctx)
	}
	if err != nil {
		err = fmt.Errorf("start %s: %w%s", b.Name, err, p.logTail())
		_ = p.Stop() // the failure to start is the one worth reporting
		return nil, err
	}
	return p, nil
}

func (p *Process) launch(b Broker) error {
	port, err := freePort()
	if err != nil {
		return err
	}
	dataDir := filepath.Join(p.dir, "data")
	if err := os.Mkdir(dataDir, 0o700); err != nil {
		return err
	}
	args, config := b.configure(port, dataDir)
	if err := os.WriteFile(filepath.Join(p.dir, configFile), []byte(config), 0o600); err != nil {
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

	cmd := exec.Command(b.binary, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	p.Address, p.PID, p.cmd = loopback(port), cmd.Process.Pid, cmd
	go func() {
		_ = cmd.Wait() // the outcome stays in cmd.ProcessState
		close(p.exited)
	}()
	return nil
}

func (p *Process) awaitPort(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	ticks := time.Tick(startInterval)
	for {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.Address); err == nil {
			return conn.Close()
		}
		select {
		case <-p.exited:
			return fmt.Errorf("it ended with %s", p.cmd.ProcessState)
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w", p.Address, context.Cause(ctx))
		case <-ticks:
		}
	}
}

// logTail returns the end of the broker's output on a new line, if there is any.
func (p *Process) logTail() string {
	log, err := os.ReadFile(filepath.Join(p.dir, logFile))
	if err != nil || len(log) == 0 {
		return ""
	}
	return "\n" + string(bytes.TrimSpace(log[max(len(log)-logTailBytes, 0):]))
}

// Stop kills the broker, since nothing it might save is wanted, and removes its folder.
func (p *Process) Stop() error {
	if p.cmd != nil {
		_ = p.cmd.Process.Kill() // fails only if it has already ended
		<-p.exited
	}
	if err := os.RemoveAll(p.dir); err != nil {
		return fmt.Errorf("remove the broker's folder: %w", err)
	}
	return nil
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
