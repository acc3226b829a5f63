// Package config reads config.yaml, strictly: every mistake is reported with its file,
// line and key, and nothing is guessed.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/cluster"
	"github.com/vtmq/vtmq/internal/egress"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Off is the value of HTTP that opens no port.
const Off = "off"

// A Config is the settings of one broker. Its paths are ready to open.
type Config struct {
	// File is empty if there is none.
	File      string
	Listeners []Listener
	HTTP      string
	// HTTPHosts are the host names, besides addresses, under which the API may be asked for.
	HTTPHosts []string
	Storage   Storage
	// Auth is nil if there is no auth section.
	Auth *access.Settings
	// Cluster is nil for a single node.
	Cluster      *cluster.Settings
	Limits       Limits
	LogLevel     slog.Level
	Semantic     catalogue.Settings
	Direct       broker.DirectSettings
	Remotes      map[string]egress.Remote
	Rules        []virtualtopic.Spec
	Descriptions []catalogue.Statement

	ruleLines   []int
	environment environment
}

// A Listener is one MQTT address.
type Listener struct {
	endpoint.Endpoint
	Cert, Key, ClientCA string
	// UseCommonName takes the user name from the client's certificate.
	UseCommonName bool
	Origins       []string
}

// Storage is the storage section.
type Storage struct {
	Dir              string
	Sync             bool
	MaxSize, MinFree int64
}

// Limits is the limits section.
type Limits struct {
	broker.Limits
	MaxPacketSize  int
	MaxConnections int
	ConnectTimeout time.Duration
	MaxKeepalive   time.Duration
}

// Default is the config of a broker with no file.
func Default() *Config {
	local, _ := endpoint.Parse("mqtt://127.0.0.1:1883")
	return &Config{
		Listeners: []Listener{{Endpoint: local}},
		HTTP:      "127.0.0.1:8183",
		Storage:   Storage{Dir: "data", Sync: true, MinFree: storage.AutoMinFree},
		Direct:    broker.DirectSettings{Lease: time.Minute},
		Semantic: catalogue.Settings{
			MaxTopics: 100_000, MaxAutoTopics: 10_000, MaxPhrases: 10_000, Hold: 24 * time.Hour, MaxHeld: 1000,
		},
		Limits: Limits{
			Limits: broker.Limits{
				MaxTopicLength: topic.MaxLength, MaxTopicDepth: 200, MaxSubscriptions: 10_000, MaxOwnRules: 100, MaxOwnRulesTotal: 250_000,
				MaxControlSize: 64_000, MaxControlRate: 100,
			},
			MaxPacketSize: 16_000_000, MaxConnections: 100_000, ConnectTimeout: 10 * time.Second,
		},
	}
}

// Listen replaces the listeners. Each takes the TLS settings and origins of the file's
// listener with the same address, or else of its first with the same scheme.
func (c *Config) Listen(addresses []string) error {
	var listeners []Listener
	for _, address := range addresses {
		at, err := parseListenAddress(address)
		if err != nil {
			return err
		}
		like := slices.IndexFunc(c.Listeners, func(l Listener) bool { return l.String() == at.String() })
		if like < 0 {
			like = slices.IndexFunc(c.Listeners, func(l Listener) bool { return l.Scheme() == at.Scheme() })
		}
		var l Listener
		if like >= 0 {
			l = c.Listeners[like]
		}
		if l.Endpoint = at; l.Secure() && l.Cert == "" {
			return fmt.Errorf("%s needs a cert and a key: give the config file a listener with the scheme %s that has them", at, at.Scheme())
		}
		listeners = append(listeners, l)
	}
	c.Listeners = listeners
	return nil
}

func parseListenAddress(text string) (endpoint.Endpoint, error) {
	at, err := endpoint.Parse(text)
	if err == nil && at.Login != nil {
		err = errors.New("a listener's address cannot hold a login")
	}
	return at, err
}

// UsesCommonNames reports whether some listener logs clients in by their certificates.
func (c *Config) UsesCommonNames() bool {
	return slices.ContainsFunc(c.Listeners, func(l Listener) bool { return l.UseCommonName })
}

// CheckExposure refuses to let a network reach a broker on which everyone is an operator,
// and to run one that nobody can log in to.
func (c *Config) CheckExposure() error {
	if c.Auth != nil {
		if c.Auth.PasswordFile == "" && !c.Auth.AllowAnonymous && !c.UsesCommonNames() {
			return fmt.Errorf("%s: auth: nobody could connect; set password_file or allow_anonymous, or use_common_name on a listener", c.File)
		}
		return nil
	}
	var addresses []string
	for _, l := range c.Listeners {
		addresses = append(addresses, l.HostPort())
	}
	if c.HTTP != Off {
		addresses = append(addresses, c.HTTP)
	}
	for _, address := range addresses {
		if !endpoint.IsLoopback(address) {
			return fmt.Errorf("%s is not a loopback address, and with no auth section anyone who reached it would be an operator. "+
				"Run 'vtmq passwd passwd admin' and add this to %s: auth: {password_file: passwd, operators: [admin]}", address, cmp.Or(c.File, "config.yaml"))
		}
	}
	return nil
}

// Locate adds the file and line to an error about one of Rules.
func (c *Config) Locate(err error) error {
	if refused, ok := errors.AsType[*virtualtopic.SpecError](err); ok {
		return fmt.Errorf("%s:%d: rules: %s: %w", c.File, c.ruleLines[refused.Index], c.Rules[refused.Index].Kind, c.Redact(err))
	}
	return err
}

// CheckRules checks the file's rules against each other, as if no others were stored.
func (c *Config) CheckRules() error {
	_, err := virtualtopic.NewTable(nil, 0).Prepare(virtualtopic.Edit{Make: c.Rules})
	return c.Locate(err)
}
