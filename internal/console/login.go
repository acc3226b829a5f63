package console

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

const challenge = `Basic realm="vtmq", charset="UTF-8"`

var errInClear = errors.New("this port takes no password or token in clear from another machine; " +
	"give it http_cert and http_key, or list the TLS proxy that is in front of it in http_proxies")

// source is the client's address. Behind proxies, it is the last in X-Forwarded-For that is not one of theirs,
// since a client can write whatever comes before that.
func (s *Server) source(r *http.Request) netip.Addr {
	source, forwarded := peerOf(r), strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")
	for i := len(forwarded) - 1; i >= 0 && s.Proxies.Contains(source); i-- {
		text := strings.TrimSpace(forwarded[i])
		address, _ := netip.ParseAddr(text)
		withPort, _ := netip.ParseAddrPort(text)
		if address = cmp.Or(address, withPort.Addr()); !address.IsValid() {
			break
		}
		source = address.Unmap()
	}
	return source
}

func peerOf(r *http.Request) netip.Addr {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	return peer.Addr().Unmap()
}

// operator admits a request, to a page or the API alike, if it comes from an operator and from no other site.
func (s *Server) operator(w http.ResponseWriter, r *http.Request) (broker.Caller, int, error) {
	if err := s.checkSite(r); err != nil {
		return broker.Caller{}, http.StatusForbidden, err
	}
	// This comes before any challenge, so that a browser does not ask for the password.
	if peer := peerOf(r); r.TLS == nil && !peer.IsLoopback() && !s.Proxies.Contains(peer) {
		return broker.Caller{}, http.StatusForbidden, errInClear
	}
	if isNobody(r) {
		r.Header.Del("Authorization") // it must not count as a wrong password
	}
	user, password, given := r.BasicAuth()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		password, given = strings.TrimSpace(token), true
	}
	source := s.source(r)
	login, err := s.logIn(r, access.Credentials{User: user, Password: []byte(password), Source: source})
	switch {
	case err == nil && login.Operator:
		return broker.Caller{Client: virtualtopic.Client{User: login.User}, Operator: true, Source: source, Via: "http from " + source.String()}, http.StatusOK, nil
	case err != nil && message.AsRefusal(err, message.BadLogin).Code == message.Banned:
		return broker.Caller{}, http.StatusForbidden, err
	case !given:
		err = errors.New("log in as an operator, with HTTP Basic or a Bearer token")
	case err == nil:
		return broker.Caller{}, http.StatusForbidden, fmt.Errorf("the user %q is not an operator", cmp.Or(user, login.User))
	case message.AsRefusal(err, message.BadLogin).Code == message.ServerUnavailable:
		return broker.Caller{}, http.StatusServiceUnavailable, err
	}
	w.Header().Set("WWW-Authenticate", challenge)
	return broker.Caller{}, http.StatusUnauthorized, err
}

// logIn looks at no password from a banned address.
func (s *Server) logIn(r *http.Request, c access.Credentials) (access.Login, error) {
	ctx, policy := r.Context(), s.Policy()
	if !policy.HasAuth() {
		return policy.LoginOperator(ctx, c)
	}
	if err := s.CheckBans(ctx, access.Peer{Address: c.Source}); err != nil {
		return access.Login{}, err
	}
	login, err := s.Throttle.Login(ctx, c, func() (access.Login, error) { return policy.LoginOperator(ctx, c) })
	if err != nil {
		return login, err
	}
	return login, s.CheckBans(ctx, access.Peer{User: login.User})
}
