package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

// A figure is one cell of a table, with the name of its row.
type figure struct{ name, value string }

func printTable(s scenario, tenth, full []figure) {
	fmt.Printf("| `%s` | %s %s | %s |\n|---|---:|---:|\n", s.name, humanize.Comma(int64(s.size/10)), s.unit, humanize.Comma(int64(s.size)))
	for i, f := range tenth {
		fmt.Printf("| %s | %s | %s |\n", f.name, f.value, full[i].value)
	}
	fmt.Println()
}

func duration(d time.Duration) string {
	switch {
	case d >= time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d >= 10*time.Millisecond:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}

func megabytes(bytes int64) string { return fmt.Sprintf("%.0f MB", float64(bytes)/1e6) }
