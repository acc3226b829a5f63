//go:build unix

package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	h "github.com/vtmq/vtmq/integration/harness"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

func TestGuidesWorkAsWritten(t *testing.T) {
	t.Parallel()
	guides, _ := filepath.Glob("../docs/guides/*.md")
	h.Equal(t, "the number of guides", len(guides), 5)
	for _, guide := range guides {
		t.Run(filepath.Base(guide), func(t *testing.T) {
			t.Parallel()
			newPageReader(t).follow(guide)
		})
	}
}

func TestExamplesOfTheReferenceWorkAsWritten(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"README.md", "docs/rules.md", "docs/mapping.md", "docs/conditions.md", "docs/seeing.md", "docs/meaning.md"} {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			reader := newPageReader(t)
			reader.run(h.Step{Command: "vtmq serve 2>vtmq.log &"})
			reader.follow(filepath.Join("..", page))
		})
	}
}

func TestOutputMustBeWhatAPageShows(t *testing.T) {
	t.Parallel()
	steps := h.Steps("```console\n$ list \\\n  --all\nID  TIME\nr1  2027-01-01 08:30:00 ...; done\n...\nend\n$ quiet\n```\n")
	h.Equal(t, "the command", steps[0].Command, "list \\\n  --all")
	for output, want := range map[string]bool{
		"ID TIME\nr1 2030-05-05 10:00:00 a; done\nend":             true,
		"ID TIME\nr1 2030-05-05 10:00:00 a; done\nmore\nmore\nend": true,
		"ID TIME\nr2 2030-05-05 10:00:00 a; done\nend":             false,
		"ID TIME\nr1 2030-05-05 10:00:00 a\n; done\nend":           false,
		"ID TIME\nr1 2030-05-05 10:00:00 a; done\nend\nmore":       false,
	} {
		h.Equal(t, output, steps[0].Shows(output), want)
	}
	h.Equal(t, "output where none is shown", steps[1].Shows("an error"), false)
}

var (
	startsServer     = regexp.MustCompile(`^(?:vtmq serve|mosquitto -c).* 2>(\S+) &$`)
	startsSubscriber = regexp.MustCompile(`^mosquitto_sub .*-i (\S+) .*&$`)
	postgresURL      = regexp.MustCompile(`postgres://\S+`)
	serverIsReady    = regexp.MustCompile(`msg=ready|mosquitto version \S+ running`)
	// These change nothing, and may show a count that a person would never catch before it has settled.
	asksAgain = regexp.MustCompile(`^(vtmq (rules|drops|clients|quotas|unrouted|aside|migration)|psql .*select) ?`)
)

// A pageReader types a page's commands into a terminal, as a new user would, but with a private port for its broker, and a private database.
type pageReader struct {
	t    *testing.T
	term *h.Terminal
	port string
}

func newPageReader(t *testing.T) *pageReader {
	h.Program(t, "mosquitto_pub")
	port, defaults := strconv.Itoa(steadyPort(t)), t.TempDir()
	for _, client := range []string{"mosquitto_pub", "mosquitto_sub", "mosquitto_rr"} {
		st.Must(t, os.WriteFile(filepath.Join(defaults, client), []byte("-h 127.0.0.1\n-p "+port+"\n"), 0o600))
	}
	return &pageReader{t: t, port: port, term: h.OpenTerminal(t, "VTMQ_SERVER=127.0.0.1:"+port, "XDG_CONFIG_HOME="+defaults)}
}

func (r *pageReader) follow(page string) {
	markdown, err := os.ReadFile(page)
	st.Must(r.t, err)
	private := []string{"1883", r.port, "1885", r.port}
	if database := postgresURL.Find(markdown); database != nil {
		h.Program(r.t, "psql")
		private = append(private, string(database), h.StartPostgres(r.t).URL)
	}
	steps := h.Steps(strings.NewReplacer(private...).Replace(string(markdown)))
	if len(steps) == 0 {
		r.t.Fatal("the page has no commands")
	}
	for _, step := range steps {
		if step.File == "" {
			r.run(step)
			continue
		}
		if step.File == "mosquitto.conf" {
			h.Program(r.t, "mosquitto")
			step.Text += "user root\n" // or, started by root, it becomes a user who cannot write to the folder
		}
		st.Must(r.t, os.WriteFile(filepath.Join(r.term.Dir, step.File), []byte(step.Text), 0o600))
	}
}

func (r *pageReader) run(step h.Step) {
	command := step.Command
	if strings.HasPrefix(command, "vtmq serve --config") {
		command = strings.Replace(command, "serve", "serve --http off", 1)
	} else if strings.HasPrefix(command, "vtmq serve") {
		command = strings.Replace(command, "serve", "serve --http off --listen 127.0.0.1:"+r.port, 1)
	}
	output, code := r.term.Run(command)
	output += r.awaitJob(step.Command)
	for deadline := time.Now().Add(h.Timeout); !step.Shows(output) && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
		if asksAgain.MatchString(command) {
			output, code = r.term.Run(command)
		} else {
			output += r.term.Printed()
		}
	}
	// A command may fail only where the page shows all that it says.
	mayFail := step.Text != "" && !strings.Contains(step.Text, "...")
	if !step.Shows(output) || code != 0 && !mayFail {
		r.t.Fatalf("$ %s\nexited with %d, and printed:\n%s\nThe page shows:\n%s", step.Command, code, output, step.Text)
	}
}

// awaitJob stands for the moment that a person takes to type the next command, in which a server or subscriber
// has started in the background. It returns what was printed meanwhile.
func (r *pageReader) awaitJob(command string) (printed string) {
	if log := startsServer.FindStringSubmatch(command); log != nil {
		h.Eventually(r.t, command, func() bool {
			text, _ := os.ReadFile(filepath.Join(r.term.Dir, log[1]))
			return serverIsReady.Match(text)
		})
	} else if id := startsSubscriber.FindStringSubmatch(command); id != nil {
		h.Eventually(r.t, command, func() bool {
			output, code := r.term.Run("vtmq clients --json '*" + id[1] + `' | grep -q '"filter"'`)
			printed += output
			return code == 0
		})
	}
	return printed
}
