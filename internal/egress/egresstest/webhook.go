package egresstest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	st "github.com/vtmq/vtmq/storage/storagetest"
)

// A Request is one that a Webhook got.
type Request struct {
	Path, Body string
	Header     http.Header
	At         time.Time
}

// An Answer responds to a request. One that blocks must return when the request's context ends.
type Answer func(w http.ResponseWriter, r *http.Request, body string)

// Status answers with a code alone.
func Status(code int) Answer {
	return func(w http.ResponseWriter, _ *http.Request, _ string) { w.WriteHeader(code) }
}

// Hang never answers.
func Hang(_ http.ResponseWriter, r *http.Request, _ string) { <-r.Context().Done() }

// A Webhook is a real HTTP server that keeps its requests.
type Webhook struct {
	URL string

	t        testing.TB
	mu       sync.Mutex
	answer   Answer
	requests []Request
}

// NewWebhook starts one.
func NewWebhook(t testing.TB, answer Answer) *Webhook {
	h := &Webhook{t: t, answer: answer}
	server := httptest.NewServer(h)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	h.URL = server.URL
	return h
}

func (h *Webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	h.mu.Lock()
	h.requests = append(h.requests, Request{Path: r.URL.Path, Body: string(body), Header: r.Header, At: time.Now()})
	answer := h.answer
	h.mu.Unlock()
	answer(w, r, string(body))
}

// Answer sets how later requests are answered.
func (h *Webhook) Answer(answer Answer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.answer = answer
}

// Wait returns all requests so far, once there are at least n.
func (h *Webhook) Wait(n int) (requests []Request) {
	h.t.Helper()
	st.Eventually(h.t, fmt.Sprintf("the webhook has %d requests", n), func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		requests = h.requests
		return len(requests) >= n
	})
	return requests
}

// Bodies is Wait for the bodies alone.
func (h *Webhook) Bodies(n int) (bodies []string) {
	h.t.Helper()
	for _, r := range h.Wait(n) {
		bodies = append(bodies, r.Body)
	}
	return bodies
}
