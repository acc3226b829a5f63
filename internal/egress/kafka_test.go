package egress

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/internal/egress/kafka/kafkatest"
	"github.com/vtmq/vtmq/internal/message"
	st "github.com/vtmq/vtmq/storage/storagetest"
	"github.com/vtmq/vtmq/virtualtopic"
)

func TestKafkaGetsKeysAndHeadersOverTLSWithSASL(t *testing.T) {
	r := newFixture(t)
	ca, caPEM, _ := harness.SignCertificate(t, nil, harness.AuthorityTemplate("ca"))
	host, _, _ := harness.SignCertificate(t, &ca, harness.HostTemplate("kafka", "127.0.0.1", time.Now().Add(time.Hour)))
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	st.Must(t, os.WriteFile(caFile, []byte(caPEM), 0o600))
	cluster := kafkatest.NewCluster(t, kfake.SeedTopics(1, "plant"), kfake.TLS(&tls.Config{Certificates: []tls.Certificate{host}}), kfake.EnableSASL(),
		kfake.Superuser("PLAIN", "reader", "hush"), kfake.Superuser("SCRAM-SHA-512", "writer", "hush"))
	servers := strings.Join(cluster.ListenAddrs(), ",")

	for rest, want := range map[string]string{
		"writer:hush@%s/plant?ca=%s": "", "reader:hush@%s/plant?sasl=plain&ca=%s": "", "writer:hush@%s/other?ca=%s": "does not exist",
		"reader:hush@%s/plant?ca=%s": "", "reader:hush@%s/plant?sasl=scram-sha-256&ca=%s": "SASL",
		"writer:hush2@%s/plant?ca=%s": "SASL", "writer:hush@%s/plant?tls=true%.0s": "certificate",
	} {
		got := strings.Join(r.Probe(r.rule(pushSpec("#", "kafka://"+fmt.Sprintf(rest, servers, caFile), virtualtopic.PushOptions{})), nil), "\n")
		if !strings.Contains(got, want) || (got == "") != (want == "") || strings.Contains(got, "hush") || strings.Contains(got, "writer") {
			t.Errorf("a dry run of %s gave %q", rest, got)
		}
	}

	address := "kafka://writer:hush@" + servers + "/plant?ca=" + caFile
	byTopic, byLevel := r.exit(r.rule(pushSpec("#", address, virtualtopic.PushOptions{}))), r.exit(r.rule(pushSpec("a/{m}", address, virtualtopic.PushOptions{KafkaKey: "{m}:{client}"})))
	properties := harness.Props{harness.ContentType.Str("text/x"), harness.User("unit", "C"), harness.User("vtmq-client", "other")}.Encode(harness.V5)[1:]
	r.publishMessage(byTopic, "pump", "a/b", message.Message{Payload: []byte("\x00"), Properties: properties})
	r.carry(byTopic, byLevel)
	r.wantCounts(byTopic, message.Counts{Delivered: 1})
	r.publish(byLevel, "pump", "a/b", "")

	trusted := x509.NewCertPool()
	trusted.AddCert(ca.Leaf)
	var got []*kgo.Record
	kafkatest.Read(t, cluster.ListenAddrs(), "plant", func(record *kgo.Record) bool {
		got = append(got, record)
		return len(got) == 2
	}, kgo.DialTLSConfig(&tls.Config{RootCAs: trusted}), kgo.SASL(plain.Auth{User: "reader", Pass: "hush"}.AsMechanism()))
	harness.Equal(t, "the first", fmt.Sprintf("%s %q %s", got[0].Key, got[0].Value, got[0].Headers),
		`a/b "\x00" [{unit C} {content-type text/x} {vtmq-id msg_`+identity+fmt.Sprint("_", byTopic.Rule.Lineage, "_", byLevel.Rule.Lineage+1)+`} {vtmq-topic a/b} {vtmq-client pump}]`)
	harness.Equal(t, "its time", got[0].Timestamp.Unix(), arrivalTime.Unix())
	harness.Equal(t, "the second's key", string(got[1].Key), "b:pump")
	harness.Equal(t, "an empty payload deletes its key", got[1].Value == nil, false)
}

func TestKafkaKeepsAMessageUntilAllReplicasHaveItAndSetsAsideOneTooLarge(t *testing.T) {
	r := newFixture(t)
	cluster := kafkatest.NewCluster(t, kfake.SeedTopics(1, "plant"))
	var refusals atomic.Int32
	var inSync atomic.Bool
	cluster.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		produce, code := request.(*kmsg.ProduceRequest), kerr.NotEnoughReplicas.Code
		if produce.Acks != -1 {
			t.Errorf("acks is %d", produce.Acks)
		}
		partition := produce.Topics[0].Partitions[0]
		if inSync.Load() {
			if code = kerr.MessageTooLarge.Code; len(partition.Records) < 2000 {
				return nil, nil, false
			}
		}
		refusals.Add(1)
		response := produce.ResponseKind().(*kmsg.ProduceResponse)
		response.Topics = []kmsg.ProduceResponseTopic{{
			Topic: produce.Topics[0].Topic, TopicID: produce.Topics[0].TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{{Partition: partition.Partition, ErrorCode: code}},
		}}
		return response, nil, true
	})
	outbound := r.exit(r.rule(pushSpec("#", "kafka://"+cluster.ListenAddrs()[0]+"/plant", virtualtopic.PushOptions{})))
	r.publish(outbound, "c", "t", "0", "1", strings.Join(numbers("", 5000), ""), "2", "3")
	r.carry(outbound)
	harness.Eventually(t, "a second try", func() bool { return refusals.Load() >= 2 })
	r.wantCounts(outbound, message.Counts{Waiting: 5})
	inSync.Store(true)
	r.wantCounts(outbound, message.Counts{Delivered: 4, SetAside: 1})
	harness.Contains(t, "causes", r.causes(outbound), "MESSAGE_TOO_LARGE")
	var got []string
	kafkatest.Read(t, cluster.ListenAddrs(), "plant", func(record *kgo.Record) bool {
		got = append(got, string(record.Value))
		return got[len(got)-1] == "3"
	})
	harness.EqualSlices(t, "records", got, numbers("", 4))
}
