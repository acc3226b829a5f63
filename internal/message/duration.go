package message

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ParseDuration reads a time as users write it: in seconds, as Go does, or in days.
func ParseDuration(text string) (d time.Duration, err error) {
	if days, ok := strings.CutSuffix(text, "d"); ok {
		var count uint64
		count, err = strconv.ParseUint(days, 10, 16)
		d = time.Duration(count) * 24 * time.Hour
	} else if seconds, notSeconds := strconv.ParseUint(text, 10, 32); notSeconds == nil {
		d = time.Duration(seconds) * time.Second
	} else {
		d, err = time.ParseDuration(text)
	}
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a time, such as 90, 90s, 12h or 30d", text)
	}
	return d, nil
}
