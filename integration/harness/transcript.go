package harness

import (
	"regexp"
	"slices"
	"strings"
)

// A Step is one thing that a page of the manual has its reader do: save a file, or run a command.
type Step struct {
	File    string // the name of a file that is to hold Text
	Command string // or else a command, of which Text is the output that the page shows
	Text    string
}

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	fileComment = regexp.MustCompile(`^# (\w+\.\w+)\n`)
	prompt      = regexp.MustCompile(`(?m)^\$ ((?:.*\\\n)*.*)\n`)
	timeOfDay   = regexp.MustCompile(`\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d`)
)

// Steps reads them from Markdown. In a block marked console, a command follows each "$ ", and its output
// comes below it. Any other block is a file if its first line is a comment with the file's name.
func Steps(markdown string) (steps []Step) {
	for _, block := range fencedBlock.FindAllStringSubmatch(markdown, -1) {
		language, body := block[1], block[2]
		if name := fileComment.FindStringSubmatch(body); name != nil {
			steps = append(steps, Step{File: name[1], Text: body})
		} else if language == "console" {
			outputs := prompt.Split(body, -1)[1:]
			for i, command := range prompt.FindAllStringSubmatch(body, -1) {
				steps = append(steps, Step{Command: command[1], Text: outputs[i]})
			}
		}
	}
	return steps
}

// Shows reports whether the page shows this output. Spacing, empty lines and times do not count. Within a line,
// "..." stands for any text, and as a line of its own for any lines.
func (s Step) Shows(output string) bool {
	shown, got := plainLines(s.Text), plainLines(output)
	if strings.HasPrefix(s.Command, "mosquitto_pub") {
		// What follows a publish is printed by the subscribers in the background, in any order.
		slices.Sort(shown)
		slices.Sort(got)
	}
	var pattern strings.Builder
	for _, line := range shown {
		if line == "...\n" {
			pattern.WriteString(`(.*\n)*`)
		} else {
			pattern.WriteString(strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, `.*`))
		}
	}
	return regexp.MustCompile("^" + pattern.String() + "$").MatchString(strings.Join(got, ""))
}

func plainLines(text string) (lines []string) {
	for line := range strings.Lines(timeOfDay.ReplaceAllString(text, "TIME")) {
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, strings.Join(words, " ")+"\n")
		}
	}
	return lines
}
