// Package stats holds the numbers that describe a broker, and publishes them under $SYS.
// Counting takes no lock, and nothing here has any effect on where a message goes.
package stats

import (
	"sync/atomic"
	"time"

	"github.com/vtmq/vtmq/internal/message"
)

// Traffic counts what the connections read and write. They add to it once for each read or write.
type Traffic struct {
	Received, Sent Counter
	Connections    atomic.Int64
}

// A Counter counts the traffic in one direction.
type Counter struct {
	bytes, packets, publishes, payloadBytes atomic.Int64
}

// Counts are an amount of traffic.
type Counts struct {
	Bytes, Packets, Publishes, PayloadBytes int64
}

// Add counts more traffic.
func (c *Counter) Add(more Counts) {
	c.bytes.Add(more.Bytes)
	c.packets.Add(more.Packets)
	c.publishes.Add(more.Publishes)
	c.payloadBytes.Add(more.PayloadBytes)
}

// Minus is what has been counted since earlier.
func (c Counts) Minus(earlier Counts) Counts {
	return Counts{c.Bytes - earlier.Bytes, c.Packets - earlier.Packets, c.Publishes - earlier.Publishes, c.PayloadBytes - earlier.PayloadBytes}
}

// Load returns what has been counted.
func (c *Counter) Load() Counts {
	return Counts{c.bytes.Load(), c.packets.Load(), c.publishes.Load(), c.payloadBytes.Load()}
}

// A Snapshot describes the broker at one moment.
type Snapshot struct {
	Uptime                       time.Duration
	Received, Sent               Counts
	Connections                  int64 // accepted since the start
	Connected, MostConnected     int64
	Sessions, ExpiredSessions    int64
	Subscriptions, Rules         int64
	Retained, Queued, StoreBytes int64
	DiskBytes                    int64
	Topics, Held                 int64
	ConditionFailures            int64
	LongestQueue                 int64
	StoreFull                    int64 // 1 or 0
	Drops                        [message.DropReasons]int64
	Tenants                      map[string]*TenantFigures // by label
	NamedRules                   []RuleFigures
}

// Dropped is the drops of all reasons.
func (f *Snapshot) Dropped() (dropped int64) {
	for _, count := range f.Drops {
		dropped += count
	}
	return dropped
}

// A Sample is the broker's load at one time. Received, Sent and Dropped are messages a second.
type Sample struct {
	Time      time.Time `json:"time"`
	Received  float64   `json:"received"`
	Sent      float64   `json:"sent"`
	Dropped   float64   `json:"dropped"`
	Queued    int64     `json:"queued"`
	Connected int64     `json:"connected"`
}
