package mapping

import (
	"strings"
	"testing"

	"github.com/vtmq/vtmq/internal/message"
)

func TestLongNumbersInAPayloadAreRefused(t *testing.T) {
	t.Parallel()
	const refused = "error: the payload has a number of more than 1000 digits"
	longest := strings.Repeat("7", maxDigits)
	for number, want := range map[string]string{
		strings.Repeat("7", 1_000_000): refused,
		longest + "7":                  refused,
		"0." + longest:                 refused,
		"1e" + longest:                 refused,
		"-" + longest:                  "false",
		"1e999999999":                  "true",
		`"7` + longest + `"`:           "true",
	} {
		if got := outcome(`.t > 0`, message.Message{Payload: []byte(`{"t":` + number + `}`)}); got != want {
			t.Errorf("%.20s of %d bytes: got %.80q, want %q", number, len(number), got, want)
		}
	}
}
