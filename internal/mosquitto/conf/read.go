package conf

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	blanks = " \t\r\n"

	maxFiles      = 10_000
	maxDirectives = 100_000
)

// A reader collects the directives of a main file and those that it includes, in the order in which Mosquitto meets them.
type reader struct {
	paths      Paths
	files      []string
	size       int
	directives []*Directive
}

func (r *reader) readFile(path string) error {
	text, err := ReadText(path)
	if err != nil {
		return err
	}
	source := len(r.files)
	r.files, r.size = append(r.files, path), r.size+len(text)
	if len(r.files) > maxFiles || r.size > maxFileSize {
		return fmt.Errorf("%s: a config cannot have more than %d files, or %d MiB in all", path, maxFiles, maxFileSize>>20)
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.Trim(line, blanks); line == "" || line[0] == '#' {
			continue
		}
		d := &Directive{File: path, Line: number, source: source}
		d.Name, d.Value = cutWord(line)
		if err := d.classify(); err != nil {
			return err
		}
		if r.directives = append(r.directives, d); len(r.directives) > maxDirectives {
			return d.Errorf("a config cannot have more than %d directives", maxDirectives)
		}
		if d.includes() {
			if err := r.include(d); err != nil {
				return err
			}
		}
	}
	return nil
}

// includes is false for an include_dir in an included file, which Mosquitto ignores.
func (d *Directive) includes() bool { return d.Key == "include_dir" && d.source == 0 }

func (r *reader) include(d *Directive) error {
	dir := r.paths.Find(d.Value)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return d.FileError(err)
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return compareNames(a.Name(), b.Name()) })
	for _, entry := range entries {
		if name := entry.Name(); filepath.Ext(name) == ".conf" && name != ".conf" {
			if err := r.readFile(filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// compareNames has Mosquitto's order of included files: A.conf, a.conf, B.conf.
func compareNames(a, b string) int {
	upper := func(c byte) byte {
		if 'a' <= c && c <= 'z' {
			return c - 'a' + 'A'
		}
		return c
	}
	return slices.CompareFunc([]byte(a), []byte(b), func(x, y byte) int {
		return cmp.Or(cmp.Compare(upper(x), upper(y)), cmp.Compare(x, y))
	})
}

func cutWord(text string) (word, rest string) {
	if end := strings.IndexAny(text, blanks); end >= 0 {
		return text[:end], strings.TrimLeft(text[end:], blanks)
	}
	return text, ""
}
