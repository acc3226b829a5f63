package webhook

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/vtmq/vtmq/internal/egress/push"
)

func TestWhichStatusesAreTriedAgain(t *testing.T) {
	for want, codes := range map[string][]int{
		"delivered": {200, 202, 204, 299},
		"retried":   {401, 403, 404, 408, 425, 429, 500, 503, 599},
		"set aside": {101, 301, 304, 307, 400, 410, 413},
	} {
		for _, code := range codes {
			got := "retried"
			if failed := failureOf(&http.Response{StatusCode: code}); failed == nil {
				got = "delivered"
			} else if errors.As(failed, new(*push.Refusal)) {
				got = "set aside"
			}
			if got != want {
				t.Errorf("%d is %s, want %s", code, got, want)
			}
		}
	}
}

func TestRetryAfter(t *testing.T) {
	in := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
	for text, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-5": 0, "120": 2 * time.Minute, "86400": time.Hour, "99999999999999999999999": time.Hour,
		in(-time.Hour): 0, in(10 * time.Minute): 10 * time.Minute, in(48 * time.Hour): time.Hour,
	} {
		if got := retryAfter(text); got.Round(time.Minute) != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}
