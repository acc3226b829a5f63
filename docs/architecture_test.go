package docs

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/vtmq/vtmq"
	broker = "internal/broker"
)

// importers has, for a library, the only packages that may import it.
var importers = map[string][]string{
	"github.com/mochi-mqtt/": {"examples", "vtmq", "hooks"},
	"github.com/nats-io/":    {"internal/cluster"},
	"github.com/dgraph-io/":  {"storage"},
}

// listedPackages reads the two tables of packages in architecture.md, and puts the second where the first has the broker.
func listedPackages(t *testing.T) []string {
	text, err := os.ReadFile("architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	firstColumn := func(heading, prefix string) (names []string) {
		_, rest, _ := strings.Cut(string(text), "| "+heading+" |")
		table, _, _ := strings.Cut(rest, "\n\n")
		for _, cell := range regexp.MustCompile(`(?m)^\| [^|]+`).FindAllString(table, -1) {
			for name := range strings.FieldsFuncSeq(cell, func(r rune) bool { return strings.ContainsRune("|`, ", r) }) {
				names = append(names, prefix+name)
			}
		}
		return names
	}
	all := firstColumn("Package", "")
	return slices.Insert(all, slices.Index(all, broker)+1, firstColumn("Under `"+broker+"`", broker+"/")...)
}

// position is that of a folder or its nearest parent among the listed packages, or -1.
// The broker's own packages must each be listed, apart from the one for tests.
func position(listed []string, dir string) int {
	if dir == "." {
		return slices.Index(listed, "vtmq")
	}
	for ; dir != "."; dir = path.Dir(dir) {
		if at := slices.Index(listed, dir); at >= 0 || path.Dir(dir) == broker && path.Base(dir) != "brokertest" {
			return at
		}
	}
	return -1
}

func TestImportsFollowTheOrderOfThePackageTables(t *testing.T) {
	listed, root := listedPackages(t), os.DirFS("..")
	found := map[string]bool{}
	err := fs.WalkDir(root, ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && file != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") {
			return err
		}
		from := position(listed, path.Dir(file))
		if from < 0 {
			t.Errorf("architecture.md does not list the package of %s", file)
			return nil
		}
		found[listed[from]] = true
		source, err := parser.ParseFile(token.NewFileSet(), path.Join("..", file), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range source.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			if dir, isOurs := strings.CutPrefix(imported, module); isOurs && position(listed, path.Clean("."+dir)) < from {
				t.Errorf("%s imports %s, which architecture.md does not list after it", file, imported)
			}
			for library, allowed := range importers {
				if strings.HasPrefix(imported, library) && !slices.Contains(allowed, listed[from]) {
					t.Errorf("%s imports %s, which is only for %s", file, imported, strings.Join(allowed, ", "))
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range listed {
		if !found[name] {
			t.Errorf("architecture.md lists %s, which does not exist", name)
		}
	}
}
