package main

import (
	"fmt"
	"io"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/vtmq/vtmq/internal/control"
)

func printQuotas(table io.Writer, quotas []control.QuotaView) {
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	size := func(n int64) string { return humanize.Bytes(uint64(max(n, 0))) }
	cell := func(use, limit int64, format func(int64) string) string {
		if limit == 0 {
			return ""
		}
		return format(use) + " of " + format(limit)
	}
	fmt.Fprintln(table, "ID\tTENANT\tUSER\tCLIENT\tCONNECTIONS\tRATE\tBANDWIDTH\tSTORED\tRETAINED")
	for _, q := range quotas {
		printRow(table, q.ID, q.Tenant, q.User, q.Client, cell(q.Use.Connections, q.Limits.Connections, count), cell(q.Use.Rate, q.Limits.Rate, count),
			cell(q.Use.Bandwidth, q.Limits.Bandwidth, size), cell(q.Use.Stored, q.Limits.Stored, size), cell(q.Use.Retained, q.Limits.Retained, count))
	}
}
