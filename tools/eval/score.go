package eval

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/vtmq/vtmq/semantic"
)

// Rates are the measures of a suite, in percent.
type Rates struct {
	Top1      float64 `json:"top1"`      // of the cases that have a topic, where it ranks first
	Right     float64 `json:"right"`     // of all cases, answered correctly, "none fits" included
	Misrouted float64 `json:"misrouted"` // of all cases, sent to a wrong topic
	Unrouted  float64 `json:"unrouted"`  // of all cases, sent to no topic although one fits
}

// A CaseCounts counts how cases were answered.
type CaseCounts struct {
	cases, labelled, first, right, misrouted int
}

// Add counts one case.
func (t *CaseCounts) Add(c Case, choice semantic.Choice) {
	t.cases++
	if c.Topic != "" {
		t.labelled++
		if len(choice.Candidates) > 0 && choice.Candidates[0].Topic == c.Topic {
			t.first++
		}
	}
	if choice.Topic == c.Topic {
		t.right++
	} else if choice.Topic != "" {
		t.misrouted++
	}
}

// Run routes the cases and counts them.
func (t *CaseCounts) Run(m Matcher, index *semantic.Index, cases []Case) {
	for _, c := range cases {
		t.Add(c, index.Choose(m.Text(c.Message), nil, 1))
	}
}

// Result returns the outcome for a suite whose cases were counted.
func (t *CaseCounts) Result(s Suite) Result {
	percent := func(part, whole int) float64 { return 100 * float64(part) / float64(max(whole, 1)) }
	return Result{
		Suite: s.Name, Topics: len(s.Topics), Cases: t.cases,
		Rates: Rates{percent(t.first, t.labelled), percent(t.right, t.cases), percent(t.misrouted, t.cases), percent(t.cases-t.right-t.misrouted, t.cases)},
	}
}

// A Result is the outcome of one suite.
type Result struct {
	Suite  string `json:"suite"`
	Topics int    `json:"topics"`
	Cases  int    `json:"cases"`
	Rates
}

// A Report is the outcome of several suites, each of which counts equally in the mean.
type Report struct {
	// Model is empty if the words alone were matched.
	Model  string   `json:"model,omitempty"`
	Suites []Result `json:"suites"`
	Mean   Rates    `json:"mean"`
}

// NewReport adds the mean to results.
func NewReport(results []Result) Report {
	report := Report{Suites: results}
	n := float64(len(results))
	for _, r := range results {
		report.Mean.Top1 += r.Top1 / n
		report.Mean.Right += r.Right / n
		report.Mean.Misrouted += r.Misrouted / n
		report.Mean.Unrouted += r.Unrouted / n
	}
	return report
}

// Score routes each case as a publish to $auto would be, with every topic of its suite open.
// Nothing is learned from one case for the next.
func Score(m Matcher, suites []Suite) Report {
	var results []Result
	for _, s := range suites {
		var counts CaseCounts
		counts.Run(m, m.Index(s.Topics), s.Cases)
		results = append(results, counts.Result(s))
	}
	report := NewReport(results)
	report.Model = m.modelID
	return report
}

// Print writes the report as a table.
func (r Report) Print(out io.Writer) error {
	if r.Model != "" {
		fmt.Fprintln(out, "with the model", r.Model)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SUITE\tTOPICS\tCASES\tTOP-1\tRIGHT\tMISROUTED\tUNROUTED")
	for _, s := range r.Suites {
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\n", s.Suite, s.Topics, s.Cases, s.cells())
	}
	if len(r.Suites) > 1 {
		fmt.Fprintf(table, "mean\t\t\t%s\n", r.Mean.cells())
	}
	return table.Flush()
}

func (r Rates) cells() string {
	return fmt.Sprintf("%.1f%%\t%.1f%%\t%.1f%%\t%.1f%%", r.Top1, r.Right, r.Misrouted, r.Unrouted)
}
