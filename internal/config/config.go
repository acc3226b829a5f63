// Package config holds a broker's settings, and reads them from config.yaml, strictly: every
// mistake is reported with its file, line and key, and nothing is guessed.
package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker/directsvc"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/cluster"
	"github.com/vtmq/vtmq/internal/egress"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/session"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

const (
	// Off is the value of HTTP that opens no port.
	Off = "off"
	// JSON is the LogFormat that makes each line an object.
	JSON = "json"
	// MQTT311 is the Protocol of a remote that does not speak MQTT 5.
	MQTT311 = wire.V311
)

// A Config is the settings of one broker, laid out as config.yaml is. Its paths are ready to open.
//
// A field's yaml tag is its key. The tag "is" names the form of its values, among those in
// values.go, and the tags "min" and "max" bound a number, a size or a time.
type Config struct {
	Listeners []Listener `yaml:"listeners"`
	HTTP      string     `yaml:"http" is:"http"`
	// HTTPHosts are the host names, besides addresses, under which the API may be asked for.
	HTTPHosts []string `yaml:"http_hosts"`
	// With HTTPCert and HTTPKey, the HTTP port serves TLS.
	HTTPCert string `yaml:"http_cert" is:"path"`
	HTTPKey  string `yaml:"http_key" is:"path"`
	// HTTPProxies are the addresses and networks of the TLS proxies in front of the HTTP port.
	HTTPProxies []string   `yaml:"http_proxies" is:"network"`
	LogLevel    slog.Level `yaml:"log_level"`
	LogFormat   string     `yaml:"log_format" is:"log format"`
	// LogFile, unless it is empty, gets the log as well as standard error does.
	LogFile string  `yaml:"log_file" is:"path"`
	Storage Storage `yaml:"storage"`
	// Auth is nil if there is no auth section.
	Auth *Auth `yaml:"auth"`
	// Realms are logins and rights that listeners can use in place of Auth.
	Realms   map[string]Auth   `yaml:"realms"`
	Limits   Limits            `yaml:"limits"`
	Semantic Semantic          `yaml:"semantic"`
	Remotes  map[string]Remote `yaml:"remotes"`
	Direct   Direct            `yaml:"direct"`
	// Cluster is nil for a single node.
	Cluster *Cluster            `yaml:"cluster"`
	Rules   []virtualtopic.Spec `yaml:"rules"`
	// Descriptions are the describe items among the file's rules.
	Descriptions []catalogue.DescribeRequest
	// Logger, which no file can set, replaces the log on standard error and in LogFile.
	Logger *slog.Logger
	// File is empty if there is none.
	File string

	ruleLines   []int
	environment environment
}

// These sections are declared by the packages that use them.
type (
	Auth     = access.Settings
	Limits   = message.Limits
	Semantic = catalogue.Settings
	Remote   = egress.Remote
	Direct   = directsvc.Settings
	Cluster  = cluster.Settings
)

// Storage is the storage section.
type Storage struct {
	Dir     string `yaml:"dir" is:"path"`
	Sync    bool   `yaml:"sync"`
	MaxSize int64  `yaml:"max_size" is:"size"`
	MinFree int64  `yaml:"min_free" is:"size or auto"`
}

// Default is the config of a broker with no file.
func Default() *Config {
	return &Config{
		Listeners: []Listener{{URL: "mqtt://127.0.0.1:1883"}},
		HTTP:      "127.0.0.1:8183",
		LogFormat: "text",
		Storage:   Storage{Dir: "data", Sync: true, MinFree: storage.AutoMinFree},
		Direct:    Direct{Lease: time.Minute},
		Semantic:  Semantic{MaxTopics: 100_000, MaxAutoTopics: 10_000, MaxPhrases: 10_000, Hold: 24 * time.Hour, MaxHeld: 1000},
		Limits: Limits{
			MaxPacketSize: 16_000_000, MaxTopicLength: topic.MaxLength, MaxTopicDepth: 200, MaxSubscriptions: 10_000, MaxOwnRules: 100,
			MaxOwnRulesTotal: 250_000, MaxConnections: 100_000, ConnectTimeout: 10 * time.Second, MaxControlSize: 64_000, MaxControlRate: 100,
			MaxInflight: session.MaxWindow,
		},
	}
}

// SetHTTP takes host:port, or Off.
func (c *Config) SetHTTP(address string) error {
	c.HTTP = address
	return checkHTTP(address)
}

// ReadHTTPTLS reads the certificate of the HTTP port. It returns nil if there is none.
func (c *Config) ReadHTTPTLS() (*tls.Config, error) {
	if c.HTTPCert+c.HTTPKey == "" {
		return nil, nil
	} else if c.HTTPCert == "" || c.HTTPKey == "" {
		return nil, errors.New("give both http_cert and http_key, or neither")
	}
	secure, err := endpoint.ReadTLS(c.HTTPCert, c.HTTPKey, "")
	if err != nil {
		return nil, fmt.Errorf("the HTTP port: %w", err)
	}
	return secure, nil
}

// Locate adds its place to an error about one of Rules: the file and line, or else its index.
func (c *Config) Locate(err error) error {
	refused, ok := errors.AsType[*virtualtopic.SpecError](err)
	if !ok {
		return err
	}
	place := fmt.Sprintf("rules[%d]", refused.Index)
	if len(c.ruleLines) == len(c.Rules) {
		place = fmt.Sprintf("%s:%d: rules", c.File, c.ruleLines[refused.Index])
	}
	return fmt.Errorf("%s: %s: %w", place, c.Rules[refused.Index].Kind, c.Redact(err))
}

// CheckRules checks the file's rules against each other, as if no others were stored.
func (c *Config) CheckRules() error {
	_, err := virtualtopic.NewTable(nil, 0).Prepare(virtualtopic.Edit{Make: c.Rules})
	return c.Locate(err)
}
