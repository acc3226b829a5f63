package main

import (
	"fmt"
	"html"
	"strings"

	"github.com/vtmq/vtmq/tools/bench"
)

// The chart's measures, in pixels.
const (
	panelWidth = 450
	nameWidth  = 130
	longestBar = 190
	rowHeight  = 20
	margin     = 16
	columns    = 2
)

// svg draws a panel for each shape. Each has a scale of its own, from zero.
func (c *comparison) svg() string {
	var out strings.Builder
	panelHeight := (len(c.participants) + 2) * rowHeight
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">`+"\n",
		columns*panelWidth+2*margin, (len(c.shapes)+columns-1)/columns*panelHeight+margin)
	out.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	for i, shape := range c.shapes {
		x, y := margin+i%columns*panelWidth, margin+i/columns*panelHeight+rowHeight/2
		fmt.Fprintf(&out, `<text x="%d" y="%d"><tspan font-weight="bold">%s</tspan>, messages a second</text>`+"\n", x, y, shape.Name)
		fastest := 1.0
		for _, e := range c.participants {
			fastest = max(fastest, e.series[i].Summary.Rate)
		}
		for _, e := range c.participants {
			if e.runs(shape) {
				y += rowHeight
				e.drawBar(&out, e.series[i], x, y, fastest)
			}
		}
	}
	return out.String() + "</svg>\n"
}

func (e *participant) drawBar(out *strings.Builder, series bench.Series, x, y int, fastest float64) {
	colour, label, length := "#9aa4b2", bench.FormatRate(series.Summary.Rate), longestBar*series.Summary.Rate/fastest
	if strings.HasPrefix(e.key, keyVtmq) {
		colour = "#2563eb"
	}
	if problems := series.Problems(); problems != "" {
		label += ", " + problems
	}
	fmt.Fprintf(out, `<text x="%d" y="%d">%s</text><rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/><text x="%.1f" y="%d">%s</text>`+"\n",
		x, y, html.EscapeString(e.broker.Name), x+nameWidth, y-11, length, colour, float64(x+nameWidth+6)+length, y, html.EscapeString(label))
}
