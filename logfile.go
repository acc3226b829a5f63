package vtmq

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/vtmq/vtmq/internal/config"
)

// A logOutput writes the log to standard error, and to log_file while that is open.
type logOutput struct {
	path   string // empty if there is no file
	format string

	mu   sync.Mutex
	file *os.File
}

// logger writes in the output's format.
func (o *logOutput) logger(to io.Writer, level slog.Leveler) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if o.format == config.JSON {
		return slog.New(slog.NewJSONHandler(to, options))
	}
	return slog.New(slog.NewTextHandler(to, options))
}

// Write does not let a fault of one destination, such as a full disk, keep a line from the other.
func (o *logOutput) Write(line []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.file != nil {
		_, _ = o.file.Write(line)
	}
	return os.Stderr.Write(line)
}

// check does not make the file, since whoever checks a config may not be the user that the broker runs as.
func (o *logOutput) check() error {
	if o.path == "" {
		return nil
	}
	info, err := os.Stat(o.path)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(filepath.Dir(o.path))
	} else if err == nil && info.IsDir() {
		err = fmt.Errorf("%s is a folder", o.path)
	}
	if err != nil {
		return fmt.Errorf("log_file: %w", err)
	}
	return nil
}

// open opens the file by its path, and keeps the one that it had if that fails. Each write is an append, so the
// log goes on at the start of a file that has been truncated.
func (o *logOutput) open() error {
	if o.path == "" {
		return nil
	}
	o.mu.Lock() // first, so that no line goes to the old file once the new one exists
	defer o.mu.Unlock()
	file, err := os.OpenFile(o.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return fmt.Errorf("log_file: %w", err)
	}
	if o.file != nil {
		o.file.Close()
	}
	o.file = file
	return nil
}

// record writes an error to the file alone, since the caller that gets it prints it.
func (o *logOutput) record(msg string, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.file != nil && err != nil && !errors.Is(err, ErrNotServing) {
		o.logger(o.file, slog.LevelError).Error(msg, "error", err.Error())
	}
}

func (o *logOutput) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.file != nil {
		o.file.Close()
		o.file = nil
	}
}

// ReopenLog opens Options.LogFile again, after a program such as logrotate has moved it away.
// If that fails, the log goes on in the file that was open.
func (s *Server) ReopenLog() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.serving.Load() {
		return ErrNotServing
	}
	return s.logOutput.open()
}
