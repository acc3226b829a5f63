package message

import "time"

// Limits is the config's limits section. The upper bounds are what MQTT can express.
//
// MaxOwnRules is for one client, and MaxOwnRulesTotal for all together. MaxControlSize, in bytes, and MaxControlRate,
// a second, do not bind operators. MaxPayloadSize, MaxKeepalive, MaxQueue and SessionExpiry are off when zero.
type Limits struct {
	MaxPacketSize    int           `yaml:"max_packet_size" is:"size" min:"64" max:"268435460"`
	MaxPayloadSize   int           `yaml:"max_payload_size" is:"size" max:"268435460"`
	MaxTopicLength   int           `yaml:"max_topic_length" is:"size" min:"1" max:"65535"`
	MaxTopicDepth    int           `yaml:"max_topic_depth" min:"1"`
	MaxSubscriptions int           `yaml:"max_subscriptions" min:"1"`
	MaxOwnRules      int           `yaml:"max_own_rules"`
	MaxOwnRulesTotal int           `yaml:"max_own_rules_total" min:"1"`
	MaxConnections   int           `yaml:"max_connections" min:"1"`
	ConnectTimeout   time.Duration `yaml:"connect_timeout" min:"1ms" max:"1h"`
	MaxControlSize   int           `yaml:"max_control_size" is:"size" min:"1" max:"268435460"`
	MaxControlRate   int           `yaml:"max_control_rate" min:"1"`
	MaxKeepalive     time.Duration `yaml:"max_keepalive" max:"65535s"`
	MaxInflight      int           `yaml:"max_inflight" min:"1" max:"1024"`
	QueueQoS0        bool          `yaml:"queue_qos0"`
	MaxQueue         int           `yaml:"max_queue"`
	SessionExpiry    time.Duration `yaml:"session_expiry" max:"4294967295s"`
}
