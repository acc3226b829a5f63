package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var listening = regexp.MustCompile(`msg=listening url=mqtt://(\S+)`)

// A process is vtmq serve in one folder, through any number of kills.
type process struct {
	binary, dir string
	address     string // of this run's MQTT listener
	cmd         *exec.Cmd
	exited      chan struct{}
}

// start returns once the broker is ready. The end of ctx kills it.
func (p *process) start(ctx context.Context) error {
	// A file, unlike a pipe, costs this process nothing while it generates load.
	log, err := os.Create(filepath.Join(p.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, exited := exec.CommandContext(ctx, p.binary, "serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"), make(chan struct{})
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // the outcome stays in cmd.ProcessState
		close(exited)
	}()
	for {
		select {
		case <-exited:
			text, _ := os.ReadFile(log.Name())
			return fmt.Errorf("the broker ended with %s\n%s", cmd.ProcessState, text)
		case <-time.After(2 * time.Millisecond):
		}
		if text, _ := os.ReadFile(log.Name()); bytes.Contains(text, []byte("msg=ready")) {
			p.address = string(listening.FindSubmatch(text)[1])
			return nil
		}
	}
}

// kill is kill -9.
func (p *process) kill() {
	if p.cmd != nil {
		_ = p.cmd.Process.Kill() // fails only if it has ended
		<-p.exited
	}
}

// memory is a line of /proc/PID/status, in bytes.
func (p *process) memory(field string) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), field+":")
	number, _, _ := strings.Cut(rest, "kB")
	kib, err := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
	return kib << 10, err
}

// disk counts blocks, since the store's files are sparse.
func (p *process) disk() (int64, error) {
	// du fails if a file goes while it looks, but still adds up the rest.
	output, _ := exec.Command("du", "-sk", filepath.Join(p.dir, "data")).Output()
	number, _, _ := strings.Cut(string(output), "\t")
	kib, err := strconv.ParseInt(number, 10, 64)
	return kib << 10, err
}
