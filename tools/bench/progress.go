package bench

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

const (
	eraseLine = "\r\x1b[K"
	// plainInterval keeps a log alive through a long run without flooding it.
	plainInterval = 5 * time.Second
)

// Progress shows what a run is doing: on a terminal as one line that is
// redrawn, and elsewhere as plain lines. A nil Progress shows nothing. It is for
// one goroutine.
type Progress struct {
	out      io.Writer
	terminal bool

	label     string
	phaseName string
	printedAt time.Time
}

// NewProgress returns a Progress that writes to out.
func NewProgress(out io.Writer) *Progress {
	file, isFile := out.(*os.File)
	return &Progress{out: out, terminal: isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"}
}

// Begin names the run that is about to start.
func (p *Progress) Begin(label string) {
	if p != nil {
		p.label = label
		p.show("starting")
	}
}

// End leaves a line with the run's outcome.
func (p *Progress) End(result Result, err error) {
	if p == nil {
		return
	}
	if err != nil {
		p.show("failed: " + err.Error())
	} else {
		p.show(FormatRate(result.Rate) + " messages/s, " + cmp.Or(result.Describe(), "ok"))
	}
	if p.terminal {
		fmt.Fprintln(p.out)
	}
}

func (p *Progress) phase(name string) {
	if p == nil {
		return
	}
	p.phaseName = name
	if p.terminal {
		p.show(name)
	}
}

func (p *Progress) tick(elapsed, total time.Duration, rate float64) {
	if p != nil && (p.terminal || time.Since(p.printedAt) >= plainInterval) {
		p.show(fmt.Sprintf("%s, %.1fs of %s, %s messages/s", p.phaseName, elapsed.Seconds(), total, FormatRate(rate)))
	}
}

func (p *Progress) show(status string) {
	if p.terminal {
		fmt.Fprintf(p.out, "%s%s: %s", eraseLine, p.label, status)
	} else {
		fmt.Fprintf(p.out, "%s: %s\n", p.label, status)
	}
	p.printedAt = time.Now()
}
