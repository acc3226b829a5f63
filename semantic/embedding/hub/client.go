package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	defaultEndpoint = "https://huggingface.co"
	defaultTimeout  = 30 * time.Second
	maxRedirects    = 10
)

// IsSet reports whether an HF_* variable is switched on.
func IsSet(variable string) bool {
	return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(os.Getenv(variable)))
}

// A client talks to the hub that the environment names.
type client struct {
	endpoint *url.URL
	token    string
	timeout  time.Duration // for silence, not for a whole file
}

func newClient() (*client, error) {
	if IsSet("HF_HUB_OFFLINE") {
		return nil, errors.New("HF_HUB_OFFLINE is set, so nothing may be fetched")
	}
	endpoint, err := url.Parse(cmp.Or(os.Getenv("HF_ENDPOINT"), defaultEndpoint))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, errors.New("HF_ENDPOINT must be a URL such as " + defaultEndpoint)
	}
	c := &client{endpoint: endpoint, timeout: defaultTimeout}
	if text := os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT"); text != "" {
		seconds, err := strconv.ParseUint(text, 10, 32)
		if err != nil || seconds == 0 {
			return nil, fmt.Errorf("HF_HUB_DOWNLOAD_TIMEOUT must be a number of seconds, not %q", text)
		}
		c.timeout = time.Duration(seconds) * time.Second
	}
	if !IsSet("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		saved, _ := os.ReadFile(cmp.Or(pathFrom("HF_TOKEN_PATH"), inHome("token"))) // most users have never logged in
		c.token = strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), string(saved)))
	}
	return c, nil
}

// checkRedirect keeps the token from the servers that the hub sends downloads to.
// By itself, net/http would pass it on to a subdomain, or to another port.
func (c *client) checkRedirect(next *http.Request, earlier []*http.Request) error {
	if next.URL.Scheme != c.endpoint.Scheme || next.URL.Host != c.endpoint.Host {
		next.Header.Del("Authorization")
	}
	if len(earlier) >= maxRedirects {
		return errors.New("too many redirects")
	}
	return nil
}

// get requests a URL from an offset on. It gives read the body, and the offset at which that does start.
func (c *client) get(ctx context.Context, address string, offset int64, read func(body io.Reader, offset int64) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(c.timeout, func() { cancel(fmt.Errorf("nothing came for %v", c.timeout)) })
	defer silence.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "vtmq")
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	response, err := (&http.Client{CheckRedirect: c.checkRedirect}).Do(request)
	if err != nil {
		// The outer error quotes the URL, which may be signed.
		return fmt.Errorf("cannot reach %s: %w", c.endpoint.Host, errors.Unwrap(err))
	}
	defer response.Body.Close()
	switch code := response.StatusCode; code {
	case http.StatusOK:
		offset = 0
	case http.StatusPartialContent:
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		// The hub does not tell a private model from one that does not exist.
		return fmt.Errorf("%s does not offer it (HTTP %d); check the name, and HF_TOKEN if the model is private", c.endpoint.Host, code)
	default:
		return fmt.Errorf("%s answered HTTP %d %s", c.endpoint.Host, code, http.StatusText(code))
	}
	return read(io.TeeReader(response.Body, counter(func(int) { silence.Reset(c.timeout) })), offset)
}

// A counter is told the length of what is written to it.
type counter func(n int)

func (c counter) Write(data []byte) (int, error) {
	c(len(data))
	return len(data), nil
}
