// Package hub fetches files from Hugging Face, and finds them in the cache that its own clients use.
// It obeys the same HF_* variables as they do.
package hub

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	namePattern   = regexp.MustCompile(`^\w[\w.-]{0,95}/\w[\w.-]{0,95}$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// CheckName accepts only what the hub allows as a model's name, which is safe in a path and in a URL.
func CheckName(name string) error {
	if !namePattern.MatchString(name) || strings.Contains(name, "..") || strings.Contains(name, "--") {
		return fmt.Errorf("%q is not the name of a model, such as sentence-transformers/all-MiniLM-L6-v2", name)
	}
	return nil
}

// pathFrom returns the path in the first of these variables that is set, with a leading ~ expanded.
func pathFrom(variables ...string) string {
	for _, variable := range variables {
		path := os.Getenv(variable)
		if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
			return filepath.Join(home, path[2:])
		} else if path != "" {
			return path
		}
	}
	return ""
}

// inHome returns a path in Hugging Face's own folder, or "" if the user has no home.
func inHome(name string) string {
	if home := pathFrom("HF_HOME"); home != "" {
		return filepath.Join(home, name)
	}
	if cache := pathFrom("XDG_CACHE_HOME"); cache != "" {
		return filepath.Join(cache, "huggingface", name)
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".cache", "huggingface", name)
	}
	return ""
}

// Cached is the folder of one model in the cache. It holds a snapshot for each commit that was fetched.
type Cached string

// Cache returns where a model is cached, whether or not it has been fetched.
func Cache(name string) (Cached, error) {
	if err := CheckName(name); err != nil {
		return "", err
	}
	cache := cmp.Or(pathFrom("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), inHome("hub"))
	if cache == "" {
		return "", fmt.Errorf("there is no home folder for the cache that would hold %s; set HF_HOME", name)
	}
	return Cached(filepath.Join(cache, "models--"+strings.Replace(name, "/", "--", 1))), nil
}

// Snapshot is the folder for the files of a commit.
func (c Cached) Snapshot(commit string) string { return filepath.Join(string(c), "snapshots", commit) }

func (c Cached) ref() string { return filepath.Join(string(c), "refs", "main") }

// Current returns the snapshot that was fetched last. The error is fs.ErrNotExist if there is none.
func (c Cached) Current() (string, error) {
	data, err := os.ReadFile(c.ref())
	if err != nil {
		return "", err
	}
	commit := strings.TrimSpace(string(data))
	if !commitPattern.MatchString(commit) {
		return "", fmt.Errorf("%s does not name a commit: %w", c.ref(), os.ErrNotExist)
	}
	return c.Snapshot(commit), nil
}

// SetCurrent makes the snapshot of a commit the current one.
func (c Cached) SetCurrent(commit string) error {
	if err := os.MkdirAll(filepath.Dir(c.ref()), 0o755); err != nil {
		return err
	}
	return os.WriteFile(c.ref(), []byte(commit), 0o644)
}
