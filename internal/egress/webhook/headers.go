package webhook

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const (
	maxHeaders     = 50
	maxHeaderBytes = 16 << 10
)

// ownHeaders are set by HTTP itself, or by the signature. So are all that begin with Vtmq-.
var ownHeaders = []string{
	"Connection", "Content-Length", "Expect", "Host", "Keep-Alive", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
	"Webhook-Id", "Webhook-Signature", "Webhook-Timestamp",
}

// checkHeaders quotes no value, nor a name that is not one, which may be a value in the wrong place.
func checkHeaders(headers map[string]string) error {
	size, seen := 0, map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		canonical := http.CanonicalHeaderKey(name)
		switch size += len(name) + len(headers[name]); {
		case len(headers) > maxHeaders || size > maxHeaderBytes:
			return fmt.Errorf("a push can have at most %d headers, of %d bytes in all", maxHeaders, maxHeaderBytes)
		case !httpguts.ValidHeaderFieldName(name):
			return errors.New("headers: a name holds a character that HTTP does not allow there")
		case !httpguts.ValidHeaderFieldValue(headers[name]):
			return fmt.Errorf("headers: the value of %s holds a line break or another control character", name)
		case slices.Contains(ownHeaders, canonical) || strings.HasPrefix(canonical, "Vtmq-"):
			return fmt.Errorf("headers: vtmq sets %s itself", name)
		case seen[canonical]:
			return fmt.Errorf("headers: %s is given twice", canonical)
		}
		seen[canonical] = true
	}
	return nil
}
