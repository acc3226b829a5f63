package main

import (
	"fmt"
	"io"

	"github.com/vtmq/vtmq/internal/control"
)

func printBans(table io.Writer, bans []control.BanView) {
	fmt.Fprintln(table, "CLIENT\tTENANT\tUSER\tADDRESS\tBY\tSINCE\tUNTIL")
	for _, b := range bans {
		until := ""
		if !b.Until.IsZero() {
			until = formatTime(b.Until)
		}
		printRow(table, b.Client, b.Tenant, b.User, b.Address, b.Who, formatTime(b.Since), until)
	}
}
