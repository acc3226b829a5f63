package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^```.*?^```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^):]+)\)`)
	mention     = regexp.MustCompile(`docs/[\w/-]+\.md(#[\w-]+)?`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors are those that GitHub makes of a page's headings.
func anchors(page []byte) (all []string) {
	for _, found := range heading.FindAllSubmatch(codeBlock.ReplaceAll(page, nil), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(string(found[1])), "")
		all = append(all, strings.ReplaceAll(words, " ", "-"))
	}
	return all
}

// targets are a page's relative links, or the pages that another file names, as paths from the root.
func targets(file string, text []byte) (all []string) {
	if path.Ext(file) != ".md" {
		return mention.FindAllString(string(text), -1)
	}
	prose := codeSpan.ReplaceAll(codeBlock.ReplaceAll(text, nil), nil)
	for _, found := range link.FindAllSubmatch(prose, -1) {
		target := string(found[1])
		if target[0] == '#' {
			target = path.Base(file) + target
		}
		all = append(all, path.Join(path.Dir(file), target))
	}
	return all
}

func TestLinksToPagesAndAnchorsResolve(t *testing.T) {
	root, checked := os.DirFS(".."), 0
	err := fs.WalkDir(root, ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && slices.Contains([]string{".git", "node_modules", "testdata"}, entry.Name()) && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil || !slices.Contains([]string{".md", ".go", ".yaml", ".js"}, path.Ext(file)) {
			return err
		}
		text, err := fs.ReadFile(root, file)
		for _, target := range targets(file, text) {
			checked++
			name, anchor, hasAnchor := strings.Cut(target, "#")
			if _, err := fs.Stat(root, name); err != nil {
				t.Errorf("%s refers to %s, which does not exist", file, name)
			} else if page, _ := fs.ReadFile(root, name); hasAnchor && !slices.Contains(anchors(page), anchor) {
				t.Errorf("%s refers to #%s, which is no heading of %s", file, anchor, name)
			}
		}
		return err
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d links: %v", checked, err)
	}
}
