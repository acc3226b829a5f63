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

	"github.com/vtmq/vtmq/internal/egress/push"
	"github.com/vtmq/vtmq/internal/wire"
)

const (
	// maxResponse bounds a response's header, and how much of its body is read to keep the connection.
	maxResponse   = 64 << 10
	maxRetryAfter = time.Hour
)

func newTransport(connections int) *http.Transport {
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, DisableCompression: true,
		IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: connections, MaxResponseHeaderBytes: maxResponse,
	}
}

// post makes one request, and returns nil if that delivered the messages. Its error holds nothing of the URL
// but its host, and nothing of a response but its status.
func (w *Webhook) post(ctx context.Context, address string, batch []*push.Message) error {
	id, body, header := w.content(batch)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return errMalformed
	}
	request.Header = header
	w.setRuleHeaders(request, id, body)

	// Unlike a client, a transport follows no redirect, and keeps the URL out of its errors.
	response, err := w.transport.RoundTrip(request)
	if err != nil {
		// HTTP/2 would go on using a connection that has gone dead.
		w.transport.CloseIdleConnections()
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxResponse) // The status is the answer.
	if err = failureOf(response); response.StatusCode == http.StatusNotFound && w.url.Varies() {
		// The message chose this URL, and one publisher must not hold up all others.
		return &push.Refusal{Cause: err.Error()}
	}
	return err
}

// content is what a request takes from its messages.
func (w *Webhook) content(batch []*push.Message) (id string, body []byte, _ http.Header) {
	if w.options.Batch > 0 {
		return w.batchID(batch), w.batchBody(batch), http.Header{"Content-Type": {"application/json"}}
	}
	m := batch[0]
	return w.sender.ID(m), m.Payload, http.Header{
		"Content-Type": {contentType(m)}, "Vtmq-Topic": {escapeName(m.Name)},
		"Vtmq-Client": {escapeName(m.Arrival.Client)}, "Vtmq-Time": {m.ArrivedAt().Format(time.RFC3339Nano)},
	}
}

func (w *Webhook) setRuleHeaders(request *http.Request, id string, body []byte) {
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	header := request.Header
	header.Set("User-Agent", "vtmq/"+w.sender.Version)
	header.Set("Webhook-Id", id)
	header.Set("Webhook-Timestamp", timestamp)
	if len(w.keys) > 0 {
		header.Set("Webhook-Signature", sign(w.keys, id, timestamp, body))
	}
	if login := request.URL.User; login != nil {
		password, _ := login.Password()
		request.SetBasicAuth(login.Username(), password)
	}
	for name, value := range w.options.Headers {
		header.Set(name, value)
	}
}

// unescapeForTopic leaves no +, which some decoders read as a space and others do not.
var unescapeForTopic = strings.NewReplacer("%2F", "/", "+", "%20")

func escapeName(name string) string { return unescapeForTopic.Replace(url.QueryEscape(name)) }

func contentType(m *push.Message) string {
	given := strings.TrimSpace(wire.ReadPassThrough(m.Properties).ContentType)
	switch {
	case given != "" && httpguts.ValidHeaderFieldValue(given):
		return given
	case json.Valid(m.Payload):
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

func failureOf(response *http.Response) error {
	code := response.StatusCode
	if code/100 == 2 {
		return nil
	}
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(code)))
	switch {
	case code >= 500, slices.Contains(retryableStatuses, code):
		if wait := retryAfter(response.Header.Get("Retry-After")); wait > 0 {
			return &push.Postponement{Cause: status, Wait: wait}
		}
		return errors.New(status)
	case code/100 == 3:
		status += "; a redirect is not followed"
	}
	return &push.Refusal{Cause: status}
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
