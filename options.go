package vtmq

import (
	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/config"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/semantic/embedding"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Options has a field for each key of config.yaml, which says what they mean. Two fields have no key:
// Logger replaces the log on standard error and in LogFile, and Auth.HookLogins lets authentication hooks admit users.
type Options = config.Config

// These are the sections of Options.
type (
	Listener = config.Listener
	Storage  = config.Storage
	Auth     = config.Auth
	Limits   = config.Limits
	Semantic = config.Semantic
	Remote   = config.Remote
	Direct   = config.Direct
	Cluster  = config.Cluster
	// TokenSettings and ServiceSettings are the parts JWT and HTTP of an Auth.
	TokenSettings   = access.TokenSettings
	ServiceSettings = access.ServiceSettings
	// A Rule in Options.Rules follows the options: it is removed from the store when they no longer have it.
	Rule = virtualtopic.Spec
	// RuleSettings are the name, condition, priority, load limit and parent of a Rule.
	RuleSettings = message.Settings
	// RulePrograms are the decode, map and unmap of a Rule.
	RulePrograms = virtualtopic.Programs
	// A Description says what a topic is about, for routing by meaning.
	Description = catalogue.DescribeRequest
)

const (
	// Off is the value of Options.HTTP that opens no port.
	Off = config.Off
	// NoModel is the value of Options.Semantic.Model that routes by words alone, even if a model has been fetched.
	NoModel = embedding.Off
	// MQTT311 is the Protocol of a Remote that does not speak MQTT 5.
	MQTT311 = config.MQTT311
)

// DefaultOptions returns those of a broker with no config file: MQTT on 127.0.0.1:1883, the console on
// 127.0.0.1:8183, and the store in ./data.
func DefaultOptions() *Options { return config.Default() }

// ReadOptions reads a config file over the defaults.
func ReadOptions(path string) (*Options, error) { return config.Read(path) }
