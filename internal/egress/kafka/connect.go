package kafka

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/vtmq/vtmq/internal/endpoint"
)

// maxRecordBatch is far above Kafka's default, so that the topic's own max.message.bytes decides what is too large.
const maxRecordBatch = 64 << 20

var (
	topicName     = regexp.MustCompile(`^[\w.-]{1,249}$`)
	urlParameters = []string{"tls", "ca", "cert", "key", "sasl"}
)

// A target is a URL that has been checked.
type target struct {
	seeds []string
	topic string
	login *url.Userinfo
	query url.Values
}

// parse quotes nothing of the URL in its errors.
func parse(address string) (t target, _ error) {
	u, err := url.Parse(address)
	if err != nil || !topicName.MatchString(strings.TrimPrefix(u.Path, "/")) {
		return t, errors.New("url must be like kafka://host:9092/topic, and a Kafka topic has only letters, digits, dots, _ and -")
	}
	t = target{seeds: strings.Split(u.Host, ","), topic: u.Path[1:], login: u.User}
	t.query, err = url.ParseQuery(u.RawQuery)
	isUnknown := func(key string) bool { return !slices.Contains(urlParameters, key) }
	switch {
	case err != nil || slices.ContainsFunc(slices.Collect(maps.Keys(t.query)), isUnknown):
		return t, fmt.Errorf("the query of url can have only %s", strings.Join(urlParameters, ", "))
	case slices.Contains(t.seeds, ""):
		return t, errors.New("each host of url must be a name or an address")
	case t.query.Has("tls") && t.query.Get("tls") != "true" && (t.query.Get("tls") != "false" || t.namesFiles()):
		return t, errors.New("tls in url must be true, or false with no ca, cert or key")
	case t.query.Has("sasl") && t.login == nil:
		return t, errors.New("sasl in url needs a login, as in kafka://user:password@host:9092/topic")
	}
	return t, nil
}

func (t target) namesFiles() bool {
	return t.query.Has("ca") || t.query.Has("cert") || t.query.Has("key")
}

func (t target) usesTLS() bool { return t.query.Get("tls") == "true" || t.namesFiles() }

// NamesFiles reports whether connecting to a URL would read files that it names.
func NamesFiles(address string) bool {
	t, err := parse(address)
	return err == nil && t.namesFiles()
}

// choices are the options of a client, once for each SASL mechanism to try. It reads the files that the URL names,
// so a renewed certificate serves the next client.
func (t target) choices() (choices [][]kgo.Opt, _ error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(t.seeds...), kgo.ClientID("vtmq"), kgo.DefaultProduceTopic(t.topic), kgo.AllowAutoTopicCreation(), kgo.DisableClientMetrics(),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerBatchMaxBytes(maxRecordBatch),
		// All of a batch is buffered before any goes out, so a record that fails takes the later ones of its partition with it.
		kgo.ManualFlushing(),
		kgo.MetadataMinAge(250 * time.Millisecond), // a retry waits for this, as after a change of leader
	}
	if t.usesTLS() {
		config, err := endpoint.ReadTLS(t.query.Get("cert"), t.query.Get("key"), t.query.Get("ca"))
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	if t.login == nil {
		return [][]kgo.Opt{options}, nil
	}
	mechanisms, err := t.mechanisms()
	for _, mechanism := range mechanisms {
		choices = append(choices, append(slices.Clip(options), kgo.SASL(mechanism)))
	}
	return choices, err
}

// mechanisms are tried in order. Unless it is asked for, PLAIN is offered only over TLS, since it sends the password itself.
func (t target) mechanisms() ([]sasl.Mechanism, error) {
	password, _ := t.login.Password()
	hashed := scram.Auth{User: t.login.Username(), Pass: password}
	all := []sasl.Mechanism{hashed.AsSha512Mechanism(), hashed.AsSha256Mechanism(), plain.Auth{User: hashed.User, Pass: password}.AsMechanism()}
	switch at := slices.IndexFunc(all, func(m sasl.Mechanism) bool { return strings.EqualFold(m.Name(), t.query.Get("sasl")) }); {
	case at >= 0:
		return all[at : at+1], nil
	case t.query.Has("sasl"):
		return nil, errors.New("sasl in url must be plain, scram-sha-256 or scram-sha-512")
	case t.usesTLS():
		return all, nil
	}
	return all[:2], nil
}
