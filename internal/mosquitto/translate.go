package mosquitto

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/mosquitto/conf"
)

// A translation is what a Mosquitto config becomes, in memory. It accounts for every directive: one that no step has
// carried over or reported is reported at the end, so none is dropped in silence.
type translation struct {
	from       *conf.Config
	paths      conf.Paths
	noDatabase bool

	listeners []listener
	realms    []*realm
	remotes   []*remote
	// files are those to write besides config.yaml, in the order in which they were made.
	files []file
	// The copies are by the path of their source.
	passwordCopies map[string]*passwordCopy
	aclCopies      map[string]*aclCopy

	settled  map[*conf.Directive]bool
	remarks  map[*conf.Directive]Remark
	notes    []string
	problems []error // each stops the import
}

type file struct{ name, text string }

func translate(from *conf.Config, paths conf.Paths, noDatabase bool) (t *translation, yaml string, err error) {
	t = &translation{
		from: from, paths: paths, noDatabase: noDatabase, passwordCopies: map[string]*passwordCopy{}, aclCopies: map[string]*aclCopy{},
		settled: map[*conf.Directive]bool{}, remarks: map[*conf.Directive]Remark{},
	}
	t.carry(from.Structure...)
	t.checkPlugins()
	if d := from.Last("clientid_prefixes"); d != nil {
		t.stop(d.Errorf("vtmq cannot keep clients out by their ID, so it would let in more than Mosquitto; use logins instead, and import a config without this line"))
	}
	for _, other := range from.MoreOpen {
		t.note("Mosquitto %s would listen on %s. The import took the stricter reading; if you run %[1]s, import again with --mosquitto-version %[1]s.",
			other.Version, other.DescribeListeners())
	}
	t.addListeners()
	for _, bridge := range from.Bridges {
		t.addRemote(bridge)
	}
	if len(t.problems) == 0 {
		yaml = t.writeYAML()
	}
	return t, yaml, errors.Join(t.problems...)
}

// carry records that the new broker does what these lines say.
func (t *translation) carry(lines ...*conf.Directive) {
	for _, d := range lines {
		t.settled[d] = true
	}
}

// take carries over the lines of a key, and returns the one that is in force, or nil.
func (t *translation) take(section conf.Section, key string) *conf.Directive {
	t.carry(section[key]...)
	return section.Last(key)
}

// leave records that a line is not carried over, with what the user can do about it.
func (t *translation) leave(d *conf.Directive, format string, args ...any) {
	t.remarks[d] = Remark{Place: d.String(), Advice: fmt.Sprintf(format, args...)}
}

// leaveSection records that the lines of a listener or a connection go with it.
func (t *translation) leaveSection(section conf.Section, what string) {
	for _, lines := range section {
		for _, d := range lines {
			if _, has := t.remarks[d]; !has {
				t.leave(d, "It is left out with its %s.", what)
			}
		}
	}
}

func (t *translation) note(format string, args ...any) {
	t.notes = append(t.notes, fmt.Sprintf(format, args...))
}

func (t *translation) stop(err error) {
	if !slices.ContainsFunc(t.problems, func(known error) bool { return known.Error() == err.Error() }) {
		t.problems = append(t.problems, err)
	}
}

// addFile returns the name that the file gets: base, with a number after it if another has that name.
func (t *translation) addFile(base, extension, text string) string {
	name := unusedName(base, func(name string) bool {
		return slices.ContainsFunc(t.files, func(f file) bool { return f.name == name+extension })
	}) + extension
	t.files = append(t.files, file{name, text})
	return name
}

// unusedName is base, or else the first of base-2, base-3 and so on that is not taken.
func unusedName(base string, taken func(string) bool) string {
	name := base
	for n := 2; taken(name); n++ {
		name = fmt.Sprint(base, "-", n)
	}
	return name
}

// account counts the directives that were carried over, and sorts the others into the report.
func (t *translation) account(r *Report) {
	r.Directives = len(t.from.Directives)
	for _, d := range t.from.Directives {
		remark, left := t.remarks[d]
		advice, needless := adviceFor(d)
		switch {
		case left:
			r.NotCarried = append(r.NotCarried, remark)
		case t.settled[d] || isOurs(d):
			r.Carried++
		case needless:
			r.NotNeeded = append(r.NotNeeded, Remark{d.String(), advice})
		default:
			r.NotCarried = append(r.NotCarried, Remark{d.String(), advice})
		}
	}
}
