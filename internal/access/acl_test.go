package access

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

const sampleACL = `
topic read public/#
pattern readwrite devices/%c/#
pattern deny devices/%c/key
pattern write logs/%u-%c

user ann
topic deny plant/secret/#
topic plant/#
  # An indented comment.
topic read $SYS/#
topic	write   front door/bell

user Zoë Smith
topic readwrite #
topic deny users/Zoë Smith/locked
pattern read users/%u/#
pattern read %c/inbox
pattern deny vault/%c/#
pattern read 100%/%x

user ann
topic read literal/%c
`

func mustParseACL(t testing.TB, text string) *ACL {
	t.Helper()
	acl, err := parseACL(text)
	if err != nil {
		t.Fatal(err)
	}
	return acl
}

func TestRights(t *testing.T) {
	acl := mustParseACL(t, sampleACL)
	const zoe = "Zoë Smith"
	tests := []struct{ why, id, user, name, want string }{
		{"first lines are for anonymous clients", "c", "", "public/news", "r"},
		{"and not for users", "c", "ann", "public/news", ""},
		{"no word means readwrite", "c", "ann", "plant/pump", "rw"},
		{"# matches its parent", "c", "ann", "plant", "rw"},
		{"a deny before a grant", "c", "ann", "plant/secret/x", "deny"},
		{"a topic with a space", "c", "ann", "front door/bell", "w"},
		{"a second section adds to the first", "c", "ann", "literal/%c", "r"},
		{"topic lines have no marks", "c", "ann", "literal/c", ""},
		{"$ names need their own line", "c", zoe, "$SYS/uptime", ""},
		{"such as this", "c", "ann", "$SYS/uptime", "r"},
		{"a pattern is for anonymous clients too", "c", "", "devices/c", "rw"},
		{"and for users with no section", "c", "bob", "users/bob/x", "r"},
		{"another's place", "c", "bob", "devices/d/x", ""},
		{"two marks in a level", "c", "bob", "logs/bob-c", "w"},
		{"%u needs a user", "c", "", "logs/-c", ""},
		{"a value is not filled in again", "%u", "bob", "devices/bob", ""},
		{"other uses of % are literal", "c", "", "100%/%x", "r"},
		{"a pattern's deny beats a pattern", "c", "", "devices/c/key", "deny"},
		{"a pattern's deny beats a topic", "c", zoe, "devices/c/key", "deny"},
		{"a topic's deny beats a pattern", "c", zoe, "users/Zoë Smith/locked", "deny"},
		{"+ in an ID", "+", "", "devices/d/x", ""},
		{"# in an ID", "#", "", "devices", "deny"},
		{"/ in an ID", "d/x", "", "devices/d/x", ""},
		{"+ in a user name", "c", "+", "users/bob/x", ""},
		{"/ in a user name", "c", "bob/x", "users/bob/x", ""},
		{"an ID cannot lead into $ names", "$SYS", "", "$SYS/inbox", ""},
		{"but may hold $ further down", "$SYS", "", "devices/$SYS", "rw"},
		{"an odd ID keeps the patterns that do not use it", "a+b", "bob", "users/bob", "r"},
		{"/ does not escape a deny", "a/b", zoe, "vault/a/b/x", "deny"},
		{"and is denied no more than that", "a/b", zoe, "vault/a/c", "rw"},
		{"+ does not escape a deny", "a+b", zoe, "vault/d/x", "deny"},
		{"# does not escape a deny", "a#b", zoe, "devices/d/key", "deny"},
	}
	for _, tt := range tests {
		c, got := virtualtopic.Client{ID: tt.id, User: tt.user}, ""
		if acl.MayRead(c, tt.name) {
			got += "r"
		}
		if acl.MayWrite(c, tt.name) {
			got += "w"
		}
		if acl.Denied(c, tt.name) {
			got += "deny"
		}
		if got != tt.want {
			t.Errorf("%s: %+v on %s has %q, want %q", tt.why, c, tt.name, got, tt.want)
		}
	}
}

func TestBadACLFiles(t *testing.T) {
	for line, want := range map[string]string{
		"user":               "user name is missing",
		"topic":              "cannot be empty",
		"topic front door":   "expected read, write, readwrite or deny",
		"topic read a/#/b":   "# must be the last level",
		"pattern read a/%c+": "must fill a whole level",
		"ann:hunter2":        "must start with user, topic, pattern or #",
	} {
		path := writeFile(t, "# rights\n"+line)
		_, err := Load(&Settings{ACLFile: path})
		got := fmt.Sprint(err)
		if !strings.Contains(got, path+": line 2: ") || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want the file, line 2 and %q", line, got, want)
		}
	}
}

func TestCouldReadAgreesWithEnumeration(t *testing.T) {
	// One level deeper than any filter, and with a level that none of them spells.
	var names []string
	for stems, depth := []string{""}, 0; depth < 4; depth++ {
		var next []string
		for _, stem := range stems {
			for _, level := range []string{"a", "$s", "", "other"} {
				names, next = append(names, stem+level), append(next, stem+level+"/")
			}
		}
		stems = next
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })

	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	filter := func(own string) string {
		for {
			var stem string
			for range random.IntN(3) {
				stem += pick("a", own, "$s", "", "+", "+") + "/"
			}
			if text := stem + pick("a", own, "$s", "", "+", "+", "#", "#"); text != "" {
				return text
			}
		}
	}
	for range 10_000 {
		var text string
		for range 1 + random.IntN(7) {
			if word := pick("read", "readwrite", "write", "deny", "deny"); random.IntN(3) > 0 {
				text += fmt.Sprintln("topic", word, filter("a"))
			} else {
				text += fmt.Sprintln("pattern", word, filter("%c"))
			}
		}
		acl, asked := mustParseACL(t, text), filter("a")
		c := virtualtopic.Client{ID: pick("a", "a", "$s", "+", "#")}
		want := slices.ContainsFunc(names, func(name string) bool { return topic.Overlap(asked, name) && acl.MayRead(c, name) })
		if got := acl.CouldRead(c, asked); got != want {
			t.Fatalf("CouldRead(%q, %q) is %v under\n%s", c.ID, asked, got, text)
		}
	}
}

func TestDeniesCanCoverAFilterTogether(t *testing.T) {
	c, text := virtualtopic.Client{ID: "c"}, "topic read #\ntopic deny a\ntopic deny a/+/+/#\n"
	if !mustParseACL(t, text).CouldRead(c, "a/#") || mustParseACL(t, text+"topic deny a/+").CouldRead(c, "a/#") {
		t.Error("a/# must be readable until a/+ is denied too")
	}
}

func TestChecksAllocateLittle(t *testing.T) {
	acl, c := mustParseACL(t, "pattern devices/%c/#\nuser ann\ntopic plant/#"), virtualtopic.Client{ID: "c", User: "ann"}
	for name, most := range map[string]float64{"plant/pump": 0, "devices/c/state": 1} {
		if n := testing.AllocsPerRun(100, func() { acl.MayWrite(c, name) }); n > most {
			t.Errorf("%s costs %v allocations, want at most %v", name, n, most)
		}
	}
}

func BenchmarkMayWriteAmongManyUsers(b *testing.B) {
	var text strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&text, "user u%d\ntopic plant/%d/#\n", i, i)
	}
	acl, c := mustParseACL(b, text.String()+"pattern devices/%c/#"), virtualtopic.Client{ID: "c", User: "u500"}
	b.ReportAllocs()
	for b.Loop() {
		acl.MayWrite(c, "plant/500/pump")
	}
}

func FuzzACL(f *testing.F) {
	f.Add(sampleACL, "c", "ann", "plant/pump")
	f.Add(sampleACL, "a+/#", "Zoë Smith", "vault/a/b")
	f.Fuzz(func(t *testing.T, text, id, user, name string) {
		acl, err := parseACL(text)
		if err != nil || topic.CheckName(name) != nil {
			return
		}
		c := virtualtopic.Client{ID: id, User: user}
		readable := acl.MayRead(c, name)
		if acl.Denied(c, name) && (readable || acl.MayWrite(c, name)) {
			t.Error("a grant beat a deny")
		}
		if acl.CouldRead(c, name) != readable || readable && !acl.CouldRead(c, topic.Root(name)+"/#") {
			t.Error("CouldRead disagrees with MayRead")
		}
	})
}
