package hooks

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/singleflight"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/message"
)

const (
	defaultServiceTimeout = 5 * time.Second
	defaultMaxCalls       = 32
	defaultCacheFor       = time.Minute
	// refusalLifetime is the longest that a refusal is remembered. It is enough to keep a client that retries in a loop from the service.
	refusalLifetime = 2 * time.Second
	// maxCacheBytes counts answerOverhead for each answer, besides its text.
	maxCacheBytes  = 32 << 20
	answerOverhead = 256
	maxAnswerBytes = 1 << 20
)

var (
	errServiceRefuses = message.Refuse(message.BadLogin, "wrong user name or password")
	errNoService      = message.Refuse(message.ServerUnavailable, "the login service is not available; try again later")
)

// serviceLogin is the login hook that asks an HTTP service.
type serviceLogin struct {
	access.ServiceSettings
	client *http.Client
	report func(error)
	calls  chan struct{} // holds a value for each call in progress
	// asking has the calls in progress by the key of their question, so that clients with the same one share a call.
	asking singleflight.Group
	salt   string

	mu         sync.Mutex
	answers    map[string]answer
	cacheBytes int
}

// An answer is what the service has said. A failure is none, and is not remembered.
type answer struct {
	access.Identity
	admits bool
	until  time.Time
	size   int
}

func newServiceLogin(s access.ServiceSettings, report func(error)) (_ *serviceLogin, err error) {
	s.Timeout, s.MaxCalls, s.CacheFor = cmp.Or(s.Timeout, new(defaultServiceTimeout)), cmp.Or(s.MaxCalls, defaultMaxCalls), cmp.Or(s.CacheFor, new(defaultCacheFor))
	h := &serviceLogin{ServiceSettings: s, report: report, calls: make(chan struct{}, s.MaxCalls), salt: rand.Text(), answers: map[string]answer{}}
	h.client, err = newServiceClient(s.CA, s.MaxCalls)
	return h, err
}

func (*serviceLogin) Kind() message.LoginMethod { return message.ByService }

// Login takes any client that gives a user name. The service is not sent what was typed at the HTTP port, unless that could be one of its operators.
func (h *serviceLogin) Login(ctx context.Context, c access.Credentials) (access.Identity, error) {
	if c.Certified || c.User == "" || c.OnlyOperator && !slices.Contains(h.Operators, c.User) {
		return access.Identity{}, access.ErrPass
	}
	if !utf8.Valid(c.Password) { // in JSON, several such passwords would be one
		return access.Identity{}, message.Refuse(message.BadLogin, "the password must be UTF-8 text")
	}
	question, _ := json.Marshal(struct { // texts cannot fail
		Client   string `json:"client"`
		User     string `json:"user"`
		Password string `json:"password"`
		Address  string `json:"address"`
	}{c.ClientID, c.User, string(c.Password), c.Source.Unmap().String()})
	sum := sha256.Sum256(append([]byte(h.salt), question...))
	key := string(sum[:])
	done := h.asking.DoChan(key, func() (any, error) {
		if known, ok := h.recall(key); ok {
			return known, nil
		}
		given, err := h.ask(question)
		if err != nil {
			h.report(err)
			return nil, err
		}
		h.remember(key, given)
		return given, nil
	})
	var result singleflight.Result
	select {
	case result = <-done:
	case <-ctx.Done():
	}
	given, answered := result.Val.(answer)
	if given.Name, given.Source = c.User, h.URL; !answered {
		return access.Identity{}, errNoService
	} else if !given.admits {
		return access.Identity{}, errServiceRefuses
	}
	return given.Identity, nil
}

// Renew does not ask again, or each reload would send the service every connected client.
func (h *serviceLogin) Renew(_ context.Context, _ access.Credentials, old access.Identity) (access.Identity, error) {
	if old.Source != h.URL {
		return old, access.ErrLoginGone
	}
	return old, nil
}

// ask waits for a turn for as long as the timeout, and then as long again for the answer.
// So a call that has begun is not given up early, with the service still at work on it.
func (h *serviceLogin) ask(question []byte) (given answer, _ error) {
	select {
	case h.calls <- struct{}{}:
		defer func() { <-h.calls }()
	case <-time.After(*h.Timeout):
		return given, errors.New("as many calls as max_calls allows have been in progress for the whole timeout")
	}
	ctx, cancel := context.WithTimeout(context.Background(), *h.Timeout)
	defer cancel()
	status, body, err := callService(ctx, h.client, h.URL, question)
	switch body = bytes.TrimSpace(body); {
	case err != nil:
		return given, err
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return answer{until: time.Now().Add(min(*h.CacheFor, refusalLifetime)), size: answerOverhead}, nil
	case status != http.StatusOK:
		return given, fmt.Errorf("the status is %d", status)
	}
	given = answer{admits: true, until: time.Now().Add(*h.CacheFor), size: answerOverhead + len(body)}
	if len(body) == 0 || bytes.EqualFold(body, []byte("OK")) {
		return given, nil
	}
	var rights struct{ Tenant, ACL json.RawMessage }
	if body[0] != '{' || json.Unmarshal(body, &rights) != nil {
		return given, errors.New("the answer is not empty, and not a JSON object")
	}
	if err := cmp.Or(readRights(&given.Identity, rights.Tenant, rights.ACL), given.CheckRights()); err != nil {
		return given, fmt.Errorf("the answer cannot be used: %w", err)
	}
	return given, nil
}

func (h *serviceLogin) recall(key string) (answer, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	known := h.answers[key]
	return known, time.Now().Before(known.until)
}

// remember makes room by forgetting answers at random.
func (h *serviceLogin) remember(key string, given answer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cacheBytes += given.size - h.answers[key].size
	h.answers[key] = given
	for other, known := range h.answers {
		if h.cacheBytes <= maxCacheBytes && time.Now().Before(known.until) {
			break
		}
		h.cacheBytes -= known.size
		delete(h.answers, other)
	}
}

// newServiceClient makes one that follows no redirect, since that could lead a password or the trust in keys anywhere.
func newServiceClient(ca string, maxCalls int) (_ *http.Client, err error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: maxCalls, IdleConnTimeout: 30 * time.Second}
	if transport.TLSClientConfig, err = endpoint.ReadTLS("", "", ca); err != nil {
		return nil, err
	}
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, nil
}

// callService posts a question as JSON, or with none gets the address. Its errors leave that out, since it may hold a secret.
func callService(ctx context.Context, client *http.Client, address string, question []byte) (status int, body []byte, err error) {
	defer func() {
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err
		}
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, bytes.NewReader(question))
	if err != nil {
		return 0, nil, err
	}
	if question != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/json")
		request.Header["Idempotency-Key"] = nil // it may be sent again if a kept connection turns out to be closed
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswerBytes))
	return response.StatusCode, body, err
}
