// Package kafkatest has what tests need to be a Kafka, and to read one.
package kafkatest

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	st "github.com/vtmq/vtmq/storage/storagetest"
)

// NewCluster runs three Kafka brokers inside the test, until that ends.
func NewCluster(t testing.TB, options ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	cluster, err := kfake.NewCluster(options...)
	st.Must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// Read visits a topic's records from the start, until visit says that it has seen the last.
func Read(t testing.TB, servers []string, topic string, visit func(*kgo.Record) (done bool), options ...kgo.Opt) {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(servers...), kgo.ConsumeTopics(topic))...)
	st.Must(t, err)
	defer client.Close()
	for {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		fetches := client.PollFetches(ctx)
		cancel()
		st.Must(t, fetches.Err())
		for record := range fetches.RecordsAll() {
			if visit(record) {
				return
			}
		}
	}
}
