package vtmq

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"github.com/vtmq/vtmq/internal/config"
)

// Reload puts new options in force: their rules, remotes, auth, realms, certificates, semantic, direct and log level.
// It reads the files that they name again. Other changes, and one of the model, wait for a restart, and are logged.
// After an error, nothing has changed.
func (s *Server) Reload(options *Options) error {
	s.reloadMu.Lock()
	defer s.reloadMu.Unlock()
	if !s.serving.Load() {
		return ErrNotServing
	}
	return s.node.reload(options)
}

// OnReload sets what the command reload does, which should be to get new options and give them to Reload.
// Until then, it reloads the options in force, and so reads the files that they name again.
func (s *Server) OnReload(reload func() error) { s.onReload.Store(&reload) }

func (s *Server) reloadAsked() error {
	if reload := s.onReload.Load(); reload != nil {
		return (*reload)()
	}
	return s.Reload(s.node.settings.Load().Config)
}

// ReloadAll implements control.Node.
func (n *node) ReloadAll() (note string, _ error) {
	if member := n.cluster.Load(); member != nil {
		return member.ReloadAll()
	}
	return "reloaded", n.reloadAsked()
}

// reload does all that can fail before it changes anything.
func (n *node) reload(wanted *Options) error {
	running := n.settings.Load().Config
	switch {
	case running.File != "" && wanted.File == "":
		return errors.New(running.File + " is gone")
	case running.Auth != nil && wanted.Auth == nil:
		// A file that is half written can look like this.
		return errors.New(cmp.Or(running.File, "the config") + " has lost its auth section; opening the broker to everyone takes a restart")
	}
	next, later := reloadable(running, wanted)
	s, err := loadSettings(next)
	if err == nil {
		s, err = s.withHooks(n.hooks)
	}
	if err != nil {
		return err
	}
	member := n.cluster.Load()
	if member != nil {
		err = member.SetRules(s.Rules)
	} else {
		err = n.service.broker.Admin.SetConfigRules(s.Rules)
	}
	if err != nil {
		return s.Locate(err)
	}

	for i, listener := range n.tls {
		if listener != nil {
			listener.Use(s.certificates[i])
		}
	}
	n.edge.CheckCertificates()
	n.edge.SetPolicy(s.policy)
	n.serviceMu.Lock()
	n.useSettings(s)
	service := n.service
	n.serviceMu.Unlock()
	if service != nil {
		service.egress.SetRemotes(s.remotes)
		service.broker.Direct.Configure(s.Direct)
		service.broker.Admin.SetMeaning(s.Semantic, s.Descriptions)
		service.broker.SetPolicy(s.policy)
	}
	if member != nil {
		member.SetConfig(s.digests())
	}
	n.edge.RenewLogins()
	if service != nil {
		service.broker.WithdrawGrants() // last, when the clients whose login is gone can no longer get new ones
	}
	if len(later) > 0 {
		n.log.Warn("some changes take effect only after a restart", "keys", later)
	}
	return nil
}

// reloadable returns wanted with running's values for the keys that only a restart can change,
// and the names of those keys whose values differ.
func reloadable(running, wanted *config.Config) (next *config.Config, later []string) {
	next = new(*wanted)
	next.HTTP, next.HTTPHosts, next.Storage, next.Limits = running.HTTP, running.HTTPHosts, running.Storage, running.Limits
	next.Cluster, next.Semantic.Model, next.LogFile = running.Cluster, running.Semantic.Model, running.LogFile
	next.HTTPProxies, next.LogFormat = running.HTTPProxies, running.LogFormat
	sameHTTPScheme := (running.HTTPCert == "") == (wanted.HTTPCert == "")
	if !sameHTTPScheme {
		next.HTTPCert, next.HTTPKey = running.HTTPCert, running.HTTPKey
	}
	next.Listeners = slices.Clone(running.Listeners)
	sameListeners := len(running.Listeners) == len(wanted.Listeners)
	unmatched := slices.Clone(wanted.Listeners) // several can have one URL, with port 0 or another ip_version
	for i := range next.Listeners {
		l := &next.Listeners[i]
		at := slices.IndexFunc(unmatched, func(w config.Listener) bool {
			return w.Endpoint().String() == l.Endpoint().String() && w.IPVersion == l.IPVersion
		})
		if at < 0 {
			sameListeners = false
			continue
		}
		w := unmatched[at]
		unmatched = slices.Delete(unmatched, at, at+1)
		l.Realm, l.Cert, l.Key, l.ClientCA, l.CRL, l.MinTLS, w.URL = w.Realm, w.Cert, w.Key, w.ClientCA, w.CRL, w.MinTLS, l.URL
		sameListeners = sameListeners && reflect.DeepEqual(*l, w)
	}
	for key, same := range map[string]bool{
		"listeners": sameListeners, "http": running.HTTP == wanted.HTTP, "http_hosts": slices.Equal(running.HTTPHosts, wanted.HTTPHosts),
		"storage": running.Storage == wanted.Storage, "limits": running.Limits == wanted.Limits, "cluster": reflect.DeepEqual(running.Cluster, wanted.Cluster),
		"semantic.model": running.Semantic.Model == wanted.Semantic.Model, "log_file": running.LogFile == wanted.LogFile,
		"log_format": running.LogFormat == wanted.LogFormat, "http_cert": sameHTTPScheme, "http_proxies": slices.Equal(running.HTTPProxies, wanted.HTTPProxies),
	} {
		if !same {
			later = append(later, key)
		}
	}
	slices.Sort(later)
	return next, later
}
