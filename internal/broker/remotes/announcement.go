package remotes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/topic"
)

const (
	// maxPathLength is the most brokers that a path can have.
	maxPathLength = 256
	// With more paths than maxPaths, each is announced as if it were for every topic.
	maxPaths = 1024
	// maxFilterSize keeps an announcement within a small packet. A longer filter is announced as #.
	maxFilterSize = 256
)

// An Announcement is what a broker tells its links: who it is, and where its proxies lead.
//
// As text, its first line is the broker's ID. Each other line is a path: its IDs with
// spaces between them, a tab, and its filter.
type Announcement struct {
	self  []string
	paths []path
}

// A path lists the brokers through which proxies may carry the topics under a filter, nearest first.
type path struct {
	filter  string
	brokers []string
}

func (a Announcement) String() string {
	lines := []string{strings.Join(a.self, " ")}
	for _, p := range a.paths {
		lines = append(lines, strings.Join(p.brokers, " ")+"\t"+p.filter)
	}
	return strings.Join(lines, "\n")
}

// ParseAnnouncement leaves out what is malformed, or past the limits.
func ParseAnnouncement(text string) (a Announcement) {
	first, rest, _ := strings.Cut(text, "\n")
	if a.self = strings.Fields(first); len(a.self) == 0 || len(a.self) > maxPathLength {
		return Announcement{}
	}
	for line := range strings.SplitSeq(rest, "\n") {
		ids, filter, _ := strings.Cut(line, "\t")
		if brokers := strings.Fields(ids); len(brokers) > 0 && len(brokers) < maxPathLength && len(a.paths) < maxPaths && topic.CheckFilter(filter) == nil {
			a.paths = append(a.paths, path{filter, brokers})
		}
	}
	return a
}

// NewAnnouncement is that of a broker with no proxies.
func NewAnnouncement(self string) Announcement { return Announcement{self: []string{self}} }

// Hiding returns the announcement with # in place of the hidden filters, and its paths in order and each once.
func (a Announcement) Hiding(hidden func(filter string) bool) Announcement {
	paths := slices.Clone(a.paths)
	for i, p := range paths {
		if hidden(p.filter) {
			paths[i].filter = topic.Rest
		}
	}
	slices.SortFunc(paths, comparePaths)
	return Announcement{a.self, slices.CompactFunc(paths, samePath)}
}

// HasSamePaths reports whether two announcements lead to the same brokers for the same topics.
func (a Announcement) HasSamePaths(other Announcement) bool {
	return slices.EqualFunc(a.paths, other.paths, samePath)
}

func comparePaths(a, b path) int {
	return cmp.Or(slices.Compare(a.brokers, b.brokers), strings.Compare(a.filter, b.filter))
}

func samePath(a, b path) bool { return comparePaths(a, b) == 0 }
