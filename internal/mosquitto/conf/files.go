package conf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 64 << 20

// A Volume says that what Mosquitto's config calls Container is at Host on this machine.
type Volume struct{ Host, Container string }

// ParseVolume reads HOST:CONTAINER, as Docker's --volume has it.
func ParseVolume(text string) (Volume, error) {
	text = strings.TrimSuffix(strings.TrimSuffix(text, ":ro"), ":rw")
	colon := strings.LastIndex(text, ":/")
	if colon < 1 {
		return Volume{}, fmt.Errorf("%q is not HOST:CONTAINER, such as ./mosquitto:/mosquitto", text)
	}
	return Volume{Host: text[:colon], Container: filepath.Clean(text[colon+1:])}, nil
}

// Paths finds the files that a config names.
type Paths struct {
	// Config is the main config file.
	Config  string
	Volumes []Volume
}

// Find returns the absolute path of a file on this machine. Mosquitto takes a relative path from the folder in which it
// was started, which is not known, so that is looked for in the working folder and then beside the main config file.
func (p Paths) Find(path string) string {
	found, longest := path, 0
	for _, v := range p.Volumes {
		if rest, err := filepath.Rel(v.Container, path); err == nil && filepath.IsLocal(rest) && len(v.Container) > longest {
			found, longest = filepath.Join(v.Host, rest), len(v.Container)
		}
	}
	if _, err := os.Stat(path); !filepath.IsAbs(path) && errors.Is(err, fs.ErrNotExist) {
		found = filepath.Join(filepath.Dir(p.Config), path)
	}
	if absolute, err := filepath.Abs(found); err == nil {
		return absolute
	}
	return found
}

// FileError words the failure to read a file that the line names, with what most often helps.
func (d *Directive) FileError(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return d.Errorf("%w; if Mosquitto runs in a container, say where its folders are with --volume HOST:CONTAINER", err)
	case errors.Is(err, fs.ErrPermission):
		return d.Errorf("%w; run the import as a user who may read Mosquitto's files", err)
	}
	return d.Errorf("%w", err)
}

// ReadText reads a regular file as UTF-8, unless a byte order mark says that it is UTF-16.
func ReadText(path string) (string, error) {
	if info, err := os.Stat(path); err != nil {
		return "", err
	} else if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	switch {
	case err != nil:
		return "", err
	case len(data) > maxFileSize:
		return "", fmt.Errorf("%s is larger than %d MiB", path, maxFileSize>>20)
	case bytes.IndexByte(data, 0) >= 0:
		return "", fmt.Errorf("%s is not a text file", path)
	case bytes.IndexByte(data, '\n') < 0 && bytes.IndexByte(bytes.TrimSpace(data), '\r') >= 0:
		return "", fmt.Errorf("%s ends its lines with CR alone, so Mosquitto reads it as one line; save it with LF", path)
	}
	return string(data), nil
}
