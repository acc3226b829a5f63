package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-yaml/ast"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/semantic"
)

// top is the file's layout: every key, and where its value goes.
func (r *reader) top(c *Config) setter {
	l, auth := &c.Limits, &access.Settings{}
	setAuth := r.section("auth", keys{
		"password_file":   r.path(&auth.PasswordFile),
		"acl_file":        r.path(&auth.ACLFile),
		"operators":       r.texts(&auth.Operators),
		"allow_anonymous": r.flag(&auth.AllowAnonymous),
	})
	return r.mapping(keys{
		"listeners":  r.listeners(&c.Listeners),
		"http":       r.scalar(c.SetHTTP),
		"http_hosts": r.texts(&c.HTTPHosts),
		"log_level": r.scalar(func(text string) error {
			if c.LogLevel.UnmarshalText([]byte(text)) != nil {
				return fmt.Errorf("%q is not debug, info, warn or error", text)
			}
			return nil
		}),
		"storage": r.section("storage", keys{
			"dir":      r.path(&c.Storage.Dir),
			"sync":     r.flag(&c.Storage.Sync),
			"max_size": size(r, &c.Storage.MaxSize, 0, math.MaxInt64),
			"min_free": r.minFree(&c.Storage.MinFree),
		}),
		"auth": func(node ast.Node) error {
			c.Auth = auth
			return setAuth(node)
		},
		"limits": r.section("limits", keys{
			"max_packet_size":     size(r, &l.MaxPacketSize, 64, wire.MaxPacketSize),
			"max_topic_length":    size(r, &l.MaxTopicLength, 1, topic.MaxLength),
			"max_topic_depth":     r.count(&l.MaxTopicDepth, 1),
			"max_subscriptions":   r.count(&l.MaxSubscriptions, 1),
			"max_own_rules_total": r.count(&l.MaxOwnRulesTotal, 1),
			"max_own_rules":       r.count(&l.MaxOwnRules, 0),
			"max_connections":     r.count(&l.MaxConnections, 1),
			"connect_timeout":     r.duration(&l.ConnectTimeout, time.Millisecond, time.Hour),
			"max_control_size":    size(r, &l.MaxControlSize, 1, wire.MaxPacketSize),
			"max_control_rate":    r.count(&l.MaxControlRate, 1),
			"max_keepalive":       r.duration(&l.MaxKeepalive, 0, math.MaxUint16*time.Second),
			"max_queue":           r.count(&l.MaxQueue, 0),
			"session_expiry":      r.duration(&l.SessionExpiry, 0, math.MaxUint32*time.Second),
		}),
		"cluster":  r.cluster(&c.Cluster),
		"direct":   r.direct(&c.Direct),
		"remotes":  r.remotes(&c.Remotes),
		"semantic": r.semantic(&c.Semantic),
		"rules":    r.sequence(func(node ast.Node) error { return r.rule(c, node) }),
	})
}

func (r *reader) semantic(s *catalogue.Settings) setter {
	return r.section("semantic", keys{
		"open": func(node ast.Node) error {
			err := r.texts(&s.Open)(node)
			for _, filter := range s.Open {
				if err := topic.CheckFilter(filter); err != nil {
					return fmt.Errorf("%q: %w", filter, err)
				}
			}
			return err
		},
		"synonyms": r.sequence(func(node ast.Node) error {
			var group []string
			if r.value(node).Type() != ast.SequenceType {
				return errors.New("each item is a list of words that mean the same, such as '- [boiler, heater]'")
			}
			if err := r.texts(&group)(node); err != nil {
				return err
			}
			s.Synonyms = append(s.Synonyms, group)
			return semantic.CheckSynonyms([][]string{group})
		}),
		"hold":            r.duration(&s.Hold, 0, 365*24*time.Hour),
		"max_held":        r.count(&s.MaxHeld, 0),
		"max_topics":      r.count(&s.MaxTopics, 0),
		"max_auto_topics": r.count(&s.MaxAutoTopics, 0),
		"max_phrases":     r.count(&s.MaxPhrases, 0),
	})
}

func (r *reader) direct(s *broker.DirectSettings) setter {
	return r.section("direct", keys{
		"lease": r.duration(&s.Lease, time.Second, 24*time.Hour),
		"allow_hosts": func(node ast.Node) error {
			var hosts []string
			err := r.texts(&hosts)(node)
			for _, host := range hosts {
				if network, err := netip.ParsePrefix(host); err == nil {
					s.Networks = append(s.Networks, network)
				} else if address, err := netip.ParseAddr(host); err == nil {
					s.Networks = append(s.Networks, netip.PrefixFrom(address, address.BitLen()))
				} else if host == "" || strings.ContainsAny(host, "/:* ") {
					return fmt.Errorf("%q is not an IP address, a network such as 10.0.0.0/8, or a host name", host)
				} else {
					s.Hosts = append(s.Hosts, host)
				}
			}
			return err
		},
	})
}

// SetHTTP takes host:port, or Off.
func (c *Config) SetHTTP(address string) error {
	if address != Off {
		_, port, _ := net.SplitHostPort(address)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return fmt.Errorf("%q is neither host:port nor %s", address, Off)
		}
	}
	c.HTTP = address
	return nil
}

func (r *reader) listeners(into *[]Listener) setter {
	return func(node ast.Node) error {
		*into = nil
		err := r.sequence(func(item ast.Node) error {
			l, err := r.listener(item)
			*into = append(*into, l)
			return err
		})(node)
		if err == nil && len(*into) == 0 {
			return errors.New("it needs at least one, such as '- url: mqtt://127.0.0.1:1883'")
		}
		return err
	}
}

func (r *reader) listener(node ast.Node) (l Listener, err error) {
	err = r.mapping(keys{
		"url": r.scalar(func(text string) (err error) {
			l.Endpoint, err = parseListenAddress(text)
			return err
		}),
		"cert":            r.path(&l.Cert),
		"key":             r.path(&l.Key),
		"client_ca":       r.path(&l.ClientCA),
		"use_common_name": r.flag(&l.UseCommonName),
		"origins":         r.texts(&l.Origins),
	})(node)
	switch {
	case err != nil:
	case l.Scheme() == "":
		err = errors.New("a listener needs a url")
	case l.Secure() && (l.Cert == "" || l.Key == ""):
		err = fmt.Errorf("%s needs a cert and a key", l)
	case !l.Secure() && l.Cert+l.Key+l.ClientCA != "":
		err = fmt.Errorf("%s is not encrypted, so it cannot have cert, key or client_ca; use the scheme mqtts or wss", l)
	case l.UseCommonName && l.ClientCA == "":
		err = errors.New("use_common_name needs client_ca")
	case !l.WebSocket() && len(l.Origins) > 0:
		err = errors.New("origins is only for ws and wss listeners")
	default:
		err = checkOrigins(l.Origins)
	}
	return l, err
}

// checkOrigins refuses what no browser would ever send.
func checkOrigins(origins []string) error {
	for _, origin := range origins {
		page, err := url.Parse(origin)
		if origin != "*" && (err != nil || page.Host == "" || strings.Contains(origin, "*") || !strings.EqualFold(origin, page.Scheme+"://"+page.Host)) {
			return fmt.Errorf("origins: %q is neither * nor a scheme and a host with nothing after them, such as https://app.example", origin)
		}
	}
	return nil
}
