package console

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/message"
)

func (s *Server) api(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")

	name := r.PathValue("command")
	reply, status, err := s.run(w, r, name)
	if err != nil {
		s.Log.Warn("command refused", "address", s.source(r), "command", fmt.Sprintf("%.64s", name), "cause", fmt.Sprintf("%.256s", err))
	}
	if reply == nil {
		reply = control.Encode(control.Reply{Error: err.Error()})
	}
	w.WriteHeader(status)
	_, _ = w.Write(append(reply, '\n'))
}

func (s *Server) run(w http.ResponseWriter, r *http.Request, name string) (reply []byte, status int, err error) {
	caller, status, err := s.operator(w, r)
	if err != nil {
		return nil, status, err
	}
	// A page can post a form or plain text across sites, but not JSON.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return nil, http.StatusUnsupportedMediaType, errors.New("the Content-Type must be application/json")
	}
	payload, err := io.ReadAll(http.MaxBytesReader(w, r.Body, s.MaxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, http.StatusRequestEntityTooLarge, fmt.Errorf("the body exceeds %d bytes (limits.max_packet_size)", s.MaxBody)
	} else if err != nil {
		return nil, http.StatusBadRequest, err
	}

	reply, err = s.Controller.Control(caller, name, payload, nil)
	switch _, unknown := control.Lookup(name); {
	case err == nil:
		return reply, http.StatusOK, nil
	case message.AsRefusal(err, message.Rejected).Code == message.ServerUnavailable:
		return reply, http.StatusServiceUnavailable, err
	case unknown != nil:
		return reply, http.StatusNotFound, err
	case message.AsRefusal(err, message.Rejected).Code == message.QuotaExceeded:
		return reply, http.StatusInsufficientStorage, err
	}
	return reply, http.StatusBadRequest, err
}

// checkSite keeps out web pages: one on another site shows in Origin, and one that has
// pointed its own host name at this machine shows in Host.
func (s *Server) checkSite(r *http.Request) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	listed := func(name string) bool { return strings.EqualFold(name, host) }
	if !endpoint.IsLiteral(host) && !listed((&url.URL{Host: s.Address}).Hostname()) && !slices.ContainsFunc(s.Hosts, listed) || host == "" {
		return fmt.Errorf("the Host %q is not in http_hosts", host)
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		if page, err := url.Parse(origin); err != nil || !strings.EqualFold(page.Host, r.Host) {
			return fmt.Errorf("the Origin %q is another site", origin)
		}
	}
	return nil
}
