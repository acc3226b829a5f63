// Package webhook is the destination that POSTs the messages of a push, signed as Standard Webhooks specifies.
package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"github.com/vtmq/vtmq/internal/egress/push"
	"github.com/vtmq/vtmq/virtualtopic"
)

// A Webhook is a push.Destination.
type Webhook struct {
	rule      *virtualtopic.Rule
	options   virtualtopic.PushOptions
	sender    push.Sender
	url       virtualtopic.Template
	keys      [][]byte
	transport *http.Transport
}

// Check says why a new rule's requests could not be made.
func Check(rule *virtualtopic.Rule) error {
	if _, err := rule.Template(rule.URL); err != nil {
		return fmt.Errorf("url: %w; for the braces themselves, write %%7B and %%7D", err)
	}
	return cmp.Or(checkSecret(rule.Secret), checkHeaders(rule.PushOptions().Headers))
}

// New returns the webhook of a rule.
func New(rule *virtualtopic.Rule, sender push.Sender) *Webhook {
	w := &Webhook{rule: rule, options: rule.PushOptions(), sender: sender, keys: keysOf(rule.Secret)}
	w.url, _ = rule.Template(rule.URL) // a stored rule can have braces that are no placeholder
	w.transport = newTransport(max(1, w.options.Concurrency))
	return w
}

// BatchSize implements push.Destination.
func (w *Webhook) BatchSize() int { return max(1, w.options.Batch) }

// Close implements push.Destination.
func (w *Webhook) Close() { w.transport.CloseIdleConnections() }

// Send makes one request, with the messages that go to the same URL as the first.
func (w *Webhook) Send(ctx context.Context, batch []*push.Message) error {
	address, err := w.url.FillURL(batch[0].Name, batch[0].Arrival.Client)
	if err != nil {
		batch[0].Refuse(&push.Refusal{Cause: err.Error()})
		return nil //nolint:nilerr // the webhook has not failed, and the others go on
	}
	batch = w.sharing(address, batch)
	if err := w.post(ctx, address, batch); err != nil {
		return err
	}
	for _, m := range batch {
		m.Delivered()
	}
	return nil
}

// sharing picks the messages for one URL. It stops at one that would overtake another of its topic.
func (w *Webhook) sharing(address string, batch []*push.Message) (picked []*push.Message) {
	if !w.url.Varies() {
		return batch
	}
	passedOver := map[string]bool{}
	for _, m := range batch {
		if own, _ := w.url.FillURL(m.Name, m.Arrival.Client); own != address {
			passedOver[m.Name] = true
		} else if passedOver[m.Name] {
			break
		} else {
			picked = append(picked, m)
		}
	}
	return picked
}

// Probe only connects, to the proxy if there is one, since any request could have an effect.
func (w *Webhook) Probe(ctx context.Context, _ [][]byte) []error {
	u, err := url.Parse(w.rule.URL)
	if err != nil {
		return []error{errMalformed}
	}
	if proxy, _ := w.transport.Proxy(&http.Request{URL: u}); proxy != nil {
		u = proxy
	}
	dial, port := new(net.Dialer).DialContext, "80"
	if u.Scheme == "https" {
		dial, port = new(tls.Dialer).DialContext, "443"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)))
	if err != nil {
		return []error{err}
	}
	conn.Close()
	return nil
}

var errMalformed = errors.New("the URL is malformed")
