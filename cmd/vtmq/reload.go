package main

import (
	"errors"
	"reflect"
	"slices"

	"github.com/vtmq/vtmq/internal/config"
)

func (n *node) reload() {
	if err := n.tryReload(); err != nil {
		n.log.Error("reload refused, and all is as it was", "error", err.Error())
		return
	}
	n.log.Info("reloaded")
}

// tryReload does all that can fail before it changes anything.
func (n *node) tryReload() error {
	running := n.settings.Load().Config
	wanted, err := n.flags.read()
	switch {
	case err != nil:
		return err
	case running.File != "" && wanted.File == "":
		return errors.New(running.File + " is gone")
	case running.Auth != nil && wanted.Auth == nil:
		// As it would be in a file that is half written.
		return errors.New(running.File + " has lost its auth section; opening the broker to everyone takes a restart")
	}
	next, later := reloadable(running, wanted)
	s, err := loadSettings(next)
	if err != nil {
		return err
	}
	member := n.cluster.Load()
	if member != nil {
		err = member.SetRules(s.Rules)
	} else {
		err = n.services[0].broker.SetConfigRules(s.Rules)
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
	n.servicesMu.Lock()
	n.adopt(s)
	services := slices.Clone(n.services)
	n.servicesMu.Unlock()
	for _, service := range services {
		if service.egress != nil {
			service.egress.SetRemotes(s.remotes)
		}
		service.broker.SetDirect(config.DirectSettings(s.Direct))
		service.broker.SetMeaning(s.Semantic, s.Descriptions)
		service.broker.SetPolicy(s.policy)
	}
	n.edge.RenewLogins()
	for _, service := range services {
		service.broker.WithdrawGrants() // last, when the clients whose login is gone can no longer get new ones
	}
	if len(later) > 0 {
		n.log.Warn("some changes take effect only after a restart", "keys", later)
	}
	return nil
}

// reloadable is wanted, but with running's values for what only a restart can change.
// It also names those keys that differ.
func reloadable(running, wanted *config.Config) (next *config.Config, later []string) {
	next = new(*wanted)
	next.HTTP, next.HTTPHosts, next.Storage, next.Limits = running.HTTP, running.HTTPHosts, running.Storage, running.Limits
	next.Cluster = running.Cluster
	next.Listeners = slices.Clone(running.Listeners)
	sameListeners := len(running.Listeners) == len(wanted.Listeners)
	for i := range next.Listeners {
		l := &next.Listeners[i]
		at := slices.IndexFunc(wanted.Listeners, func(w config.Listener) bool { return w.Endpoint().String() == l.Endpoint().String() })
		if at < 0 {
			sameListeners = false
			continue
		}
		w := wanted.Listeners[at]
		l.Cert, l.Key, l.ClientCA = w.Cert, w.Key, w.ClientCA
		sameListeners = sameListeners && l.UseCommonName == w.UseCommonName && slices.Equal(l.Origins, w.Origins)
	}
	for key, same := range map[string]bool{
		"listeners": sameListeners, "http": running.HTTP == wanted.HTTP, "http_hosts": slices.Equal(running.HTTPHosts, wanted.HTTPHosts),
		"storage": running.Storage == wanted.Storage, "limits": running.Limits == wanted.Limits, "cluster": reflect.DeepEqual(running.Cluster, wanted.Cluster),
	} {
		if !same {
			later = append(later, key)
		}
	}
	slices.Sort(later)
	return next, later
}
