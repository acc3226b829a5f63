package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/vtmq/vtmq/internal/outlet"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	// maxResponse bounds a response's header, and how much of its body is read to keep the connection.
	maxResponse   = 64 << 10
	maxRetryAfter = time.Hour
)

// A failure is why a request did not deliver its message.
type failure struct {
	// cause holds nothing of the URL but its host, and nothing of a response but its status.
	cause      string
	permanent  bool
	retryAfter time.Duration
}

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DisableCompression: true,
		IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxResponse,
	}
}

// post makes one request, and returns nil if that delivered the item.
func (p *push) post(ctx context.Context, item outlet.Item) *failure {
	ctx, cancel := context.WithTimeout(ctx, p.options.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, bytes.NewReader(item.Payload))
	if err != nil {
		return &failure{cause: "the URL is malformed"}
	}
	p.setHeader(request, item)

	// Unlike a client, a transport follows no redirect, and keeps the URL out of its errors.
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		// HTTP/2 would go on using a connection that has gone dead.
		p.transport.CloseIdleConnections()
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return &failure{cause: fmt.Sprintf("no answer within %s", p.options.Timeout)}
		}
		return &failure{cause: err.Error()}
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxResponse) // The status is the answer.
	return failureOf(response)
}

func (p *push) setHeader(request *http.Request, item outlet.Item) {
	id := fmt.Sprintf("msg_%s_%d_%d", p.options.Identity, p.lineage, item.Stamp)
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	header := request.Header
	header.Set("User-Agent", "vtmq/"+p.options.Version)
	header.Set("Content-Type", contentType(item))
	header.Set("Vtmq-Topic", escapeTopic(item.Name))
	header.Set("Webhook-Id", id)
	header.Set("Webhook-Timestamp", timestamp)
	if len(p.keys) > 0 {
		header.Set("Webhook-Signature", sign(p.keys, id, timestamp, item.Payload))
	}
	if login := request.URL.User; login != nil {
		password, _ := login.Password()
		request.SetBasicAuth(login.Username(), password)
	}
}

// unescapeForTopic leaves no +, which some decoders read as a space and others do not.
var unescapeForTopic = strings.NewReplacer("%2F", "/", "+", "%20")

func escapeTopic(name string) string { return unescapeForTopic.Replace(url.QueryEscape(name)) }

func contentType(item outlet.Item) string {
	given := strings.TrimSpace(wire.ReadPassThrough(item.Properties).ContentType)
	switch {
	case given != "" && httpguts.ValidHeaderFieldValue(given):
		return given
	case json.Valid(item.Payload):
		return "application/json"
	}
	return "application/octet-stream"
}

// retryableStatuses are the 4xx answers that any other message would get too, as during a deploy or after a
// token has changed. Setting their messages aside would empty the queue, and lose its order.
var retryableStatuses = []int{
	http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusProxyAuthRequired,
	http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests,
}

func failureOf(response *http.Response) *failure {
	code := response.StatusCode
	if code/100 == 2 {
		return nil
	}
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(code)))
	switch {
	case code >= 500, slices.Contains(retryableStatuses, code):
		return &failure{cause: status, retryAfter: retryAfter(response.Header.Get("Retry-After"))}
	case code/100 == 3:
		status += "; a redirect is not followed"
	}
	return &failure{cause: status, permanent: true}
}

// retryAfter reads seconds or a date. It gives 0 for anything else.
func retryAfter(text string) time.Duration {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(text); err == nil {
		return min(max(time.Until(date), 0), maxRetryAfter)
	}
	return 0
}
