// Package kafka is the destination that produces each message of a push to a Kafka topic: at least once, and in order for each key.
// A message counts as delivered only when all replicas that are in sync have it.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vtmq/vtmq/internal/egress/push"
	"github.com/vtmq/vtmq/internal/wire"
	"github.com/vtmq/vtmq/virtualtopic"
)

const batchSize = 1024

// A Producer is a push.Destination.
type Producer struct {
	rule   *virtualtopic.Rule
	sender push.Sender
	key    virtualtopic.Template
	target target
	client *kgo.Client // nil until it is needed, and after a failure
}

// Check says why a new rule's records could never be produced. It reads the files that the URL names.
func Check(rule *virtualtopic.Rule) error {
	if _, err := rule.Template(rule.PushOptions().KafkaKey); err != nil {
		return fmt.Errorf("kafka_key: %w", err)
	}
	t, err := parse(rule.URL)
	if err == nil {
		_, err = t.choices()
	}
	return err
}

// New returns the producer of a rule.
func New(rule *virtualtopic.Rule, sender push.Sender) *Producer {
	key, _ := rule.Template(rule.PushOptions().KafkaKey) // Check has passed it
	return &Producer{rule: rule, sender: sender, key: key}
}

// BatchSize implements push.Destination.
func (p *Producer) BatchSize() int { return batchSize }

// Close implements push.Destination. It fails the records that are under way.
func (p *Producer) Close() {
	if p.client != nil {
		p.client.Close()
		p.client = nil
	}
}

// open tries each SASL mechanism with a client of its own, since Kafka hangs up on one that it does not take.
func (p *Producer) open(ctx context.Context, mayCreate bool) (err error) {
	if p.target, err = parse(p.rule.URL); err != nil {
		return err
	}
	choices, err := p.target.choices()
	for _, options := range choices {
		p.Close()
		failure := p.connect(ctx, options, mayCreate)
		if !errors.Is(failure, kerr.UnsupportedSaslMechanism) && !errors.Is(failure, kerr.SaslAuthenticationFailed) && !errors.Is(failure, io.EOF) {
			return failure
		} else if !errors.Is(err, kerr.SaslAuthenticationFailed) { // which says the most
			err = failure
		}
	}
	if err == io.EOF { //nolint:errorlint // one that is wrapped has been explained
		return errors.New("the connection was closed, as happens when TLS or the SASL login is wrong")
	}
	return err
}

// connect asks for the topic. Producing would try again without end, and never say why it cannot connect or log in.
func (p *Producer) connect(ctx context.Context, options []kgo.Opt, mayCreate bool) (err error) {
	if p.client, err = kgo.NewClient(options...); err != nil {
		return err
	}
	request := kmsg.NewPtrMetadataRequest()
	request.Topics, request.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: &p.target.topic}}, mayCreate
	for _, seed := range p.client.SeedBrokers() {
		var response *kmsg.MetadataResponse
		if response, err = request.RequestWith(ctx, seed); err == nil && len(response.Topics) == 1 {
			return kerr.ErrorForCode(response.Topics[0].ErrorCode)
		}
	}
	return err
}

// Probe implements push.Destination.
func (p *Producer) Probe(ctx context.Context, _ [][]byte) []error {
	defer p.Close()
	switch err := p.open(ctx, false); {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return []error{errors.New("the Kafka topic does not exist; make it, unless Kafka makes topics by itself")}
	case err != nil:
		return []error{p.hideLogin(err)}
	}
	return nil
}

// Send implements push.Destination.
func (p *Producer) Send(ctx context.Context, batch []*push.Message) (err error) {
	if p.client == nil {
		err = p.open(ctx, true)
	}
	if err == nil {
		err = p.produce(ctx, batch)
	}
	if err == nil {
		return nil
	}
	if slices.ContainsFunc(recordFaults, func(fault error) bool { return errors.Is(err, fault) }) {
		return &push.Refusal{Cause: err.Error()}
	}
	p.Close()
	return p.hideLogin(err)
}

// recordFaults are the errors that one record can cause. Kafka then refuses all that came with it for its partition.
var recordFaults = []error{kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp}

// produce returns the error of the first record that has failed.
func (p *Producer) produce(ctx context.Context, batch []*push.Message) error {
	var answered sync.WaitGroup
	failures := make([]error, len(batch))
	for i, m := range batch {
		record, err := p.recordOf(m)
		if err != nil {
			m.Refuse(&push.Refusal{Cause: err.Error()})
			continue
		}
		answered.Add(1)
		p.client.Produce(context.WithoutCancel(ctx), record, func(_ *kgo.Record, err error) {
			if failures[i] = err; err == nil {
				m.Delivered()
			}
			answered.Done()
		})
	}
	if p.client.Flush(ctx) != nil {
		p.Close()
	}
	answered.Wait()
	return cmp.Or(failures...)
}

func (p *Producer) recordOf(m *push.Message) (_ *kgo.Record, err error) {
	key := m.Name
	if p.rule.PushOptions().KafkaKey != "" {
		if key, err = p.key.Fill(m.Name, m.Arrival.Client); err != nil {
			return nil, err
		}
	}
	// A nil value would delete the key from a compacted topic.
	record := &kgo.Record{Key: []byte(key), Value: []byte{}, Timestamp: m.ArrivedAt()}
	if len(m.Payload) > 0 {
		record.Value = m.Payload
	}
	header := func(name, value string) {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	properties := wire.ReadPassThrough(m.Properties)
	for _, pair := range properties.User {
		if !strings.HasPrefix(strings.ToLower(pair.Key), "vtmq-") { // a publisher must not pass for another
			header(pair.Key, pair.Value)
		}
	}
	for _, known := range [...][2]string{
		{"content-type", properties.ContentType}, {"response-topic", properties.ResponseTopic}, {"correlation-data", string(properties.CorrelationData)},
		{"vtmq-id", p.sender.ID(m)}, {"vtmq-topic", m.Name}, {"vtmq-client", m.Arrival.Client},
	} {
		if known[1] != "" {
			header(known[0], known[1])
		}
	}
	return record, nil
}

// hideLogin takes the user's name out of what a Kafka broker has said.
func (p *Producer) hideLogin(err error) error {
	if user := p.target.login.Username(); user != "" && errors.Is(err, kerr.SaslAuthenticationFailed) {
		return errors.New(strings.ReplaceAll(err.Error(), user, virtualtopic.Hidden))
	}
	return err
}
