package console

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/control"
	"github.com/vtmq/vtmq/internal/message"
)

// Metrics are what /metrics shows. No label's values grow with clients or topics.
type Metrics struct {
	commits prometheus.Histogram
}

// NewMetrics comes before the store, which reports to it.
func NewMetrics() *Metrics {
	return &Metrics{commits: prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "vtmq_commit_duration_seconds", Help: "Time to write and sync one commit.",
		Buckets: prometheus.ExponentialBuckets(0.0001, 2, 16),
	})}
}

// ObserveCommit records how long a commit took.
func (m *Metrics) ObserveCommit(took time.Duration) { m.commits.Observe(took.Seconds()) }

// Figures are what one node knows.
type Figures struct {
	// Own is read only for the connections and their traffic.
	Own stats.Snapshot
	// Broker is nil on a cluster's node that does not lead, and Cluster on a single node.
	Broker  *stats.Snapshot
	Cluster *control.ClusterView
}

func (m *Metrics) handler(measure func() Figures) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.commits, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// A registry recovers from a panic in a collector, so the broker is asked outside of one.
	measured := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		scrape := prometheus.NewRegistry()
		figures := measure()
		scrape.MustRegister(prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) { collect(figures, metrics) }))
		return scrape.Gather()
	})
	return promhttp.HandlerFor(prometheus.Gatherers{registry, measured}, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

// collect sends the node's figures, and leaves out those that it does not know.
func collect(figures Figures, metrics chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, name, help string, value int64, labels prometheus.Labels) {
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("vtmq_"+name, help, nil, labels), kind, float64(value))
	}
	gauge := func(name, help string, value int64) { emit(prometheus.GaugeValue, name, help, value, nil) }
	counter := func(name, help string, value int64) { emit(prometheus.CounterValue, name+"_total", help, value, nil) }

	f := &figures.Own
	gauge("clients_connected", "Clients that are connected.", f.Connected)
	counter("connections", "Connections accepted.", f.Connections)
	counter("messages_received", "PUBLISH packets received.", f.Received.Publishes)
	counter("messages_sent", "PUBLISH packets sent.", f.Sent.Publishes)
	counter("received_bytes", "Bytes of MQTT packets received.", f.Received.Bytes)
	counter("sent_bytes", "Bytes of MQTT packets sent.", f.Sent.Bytes)
	if view := figures.Cluster; view != nil {
		oneIf := map[bool]int64{true: 1}
		gauge("cluster_leader", "1 on the node that leads.", oneIf[view.Leader == view.Node])
		gauge("cluster_has_leader", "1 while this node hears a leader and a majority.", oneIf[view.Available])
		for _, state := range control.NodeStates {
			if view.Available { // a node that is cut off cannot tell how the others are
				emit(prometheus.GaugeValue, "cluster_nodes", "Members of the cluster.", int64(view.Count(state)), prometheus.Labels{"state": string(state)})
			}
		}
	}
	if f = figures.Broker; f == nil {
		return
	}
	gauge("sessions", "Sessions, connected or not.", f.Sessions)
	gauge("subscriptions", "MQTT subscriptions.", f.Subscriptions)
	gauge("rules", "Rules in force.", f.Rules)
	gauge("retained_values", "Retained values, besides those under $SYS.", f.Retained)
	gauge("queued_messages", "Messages that wait in a queue or are unacknowledged.", f.Queued)
	gauge("longest_queue_messages", "Messages in the longest queue.", f.LongestQueue)
	gauge("held_messages", "Messages that wait for a topic's first subscriber.", f.Held)
	gauge("catalogue_topics", "Topics in the catalogue.", f.Topics)
	gauge("store_size_bytes", "Bytes that the store's files take on disk.", f.DiskBytes)
	gauge("store_message_bytes", "Bytes of stored messages that are still needed.", f.StoreBytes)
	gauge("store_full", "1 while the store refuses messages.", f.StoreFull)
	counter("condition_failures", "Times that a condition could not be evaluated for a message.", f.ConditionFailures)
	for tenant, t := range f.Tenants {
		labels := prometheus.Labels{"tenant": tenant}
		emit(prometheus.GaugeValue, "tenant_clients_connected", "A tenant's clients that are connected.", t.Connected, labels)
		emit(prometheus.GaugeValue, "tenant_sessions", "A tenant's sessions, connected or not.", t.Sessions, labels)
		emit(prometheus.GaugeValue, "tenant_queued_messages", "Messages in the queues of a tenant's sessions.", t.Queued, labels)
		emit(prometheus.GaugeValue, "tenant_queued_bytes", "Bytes that are stored for a tenant's sessions.", t.QueuedBytes, labels)
		emit(prometheus.CounterValue, "tenant_messages_received_total", "Messages that a tenant's clients have published.", t.Received, labels)
	}
	for _, r := range f.NamedRules {
		labels := prometheus.Labels{"kind": string(r.Kind), "name": r.Name}
		emit(prometheus.CounterValue, "rule_messages_total", "Messages that a named rule has acted on.", r.Messages, labels)
		emit(prometheus.CounterValue, "rule_failures_total", "Messages on which a named rule's condition or program has failed.", r.Failures, labels)
		emit(prometheus.GaugeValue, "rule_waiting_messages", "Messages in a named rule's queue.", r.Waiting, labels)
		emit(prometheus.GaugeValue, "rule_set_aside_messages", "Messages that a named rule has set aside.", r.SetAside, labels)
	}
	for reason, count := range f.Drops {
		emit(prometheus.CounterValue, "drops_total", "Messages that were not delivered.", count,
			prometheus.Labels{"reason": message.Drop(reason).String()})
	}
}
