package control

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/broker/inspect"
	"github.com/vtmq/vtmq/internal/broker/routing"
	"github.com/vtmq/vtmq/internal/broker/stats"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/traffic"
	"github.com/vtmq/vtmq/virtualtopic"
)

func (s *Service) explain(c call) (Reply, error) {
	qos := int(message.AtLeastOnce)
	if c.QoS != nil {
		qos = *c.QoS
	}
	if qos > int(message.ExactlyOnce) {
		return Reply{}, errors.New("qos must be 0, 1 or 2")
	}
	who := virtualtopic.Client{ID: c.Client, User: c.User}
	if c.Client == "" {
		who = virtualtopic.Client{ID: routing.SomeClient, User: cmp.Or(c.User, c.caller.User)}
	}
	payload, err := base64.StdEncoding.DecodeString(c.Base64)
	if err != nil {
		return Reply{}, fmt.Errorf("payload_base64: %w", err)
	} else if len(payload) > 0 && c.Payload != "" {
		return Reply{}, errors.New("give payload or payload_base64, and not both")
	}
	if c.PayloadOf != "" {
		if len(payload)+len(c.Payload) > 0 {
			return Reply{}, errors.New("give a payload or payload_of, and not both")
		} else if payload, err = s.broker.Inspect.PayloadOf(c.caller.Client, c.PayloadOf, c.Topic); err != nil {
			return Reply{}, fmt.Errorf("payload_of: %w", err)
		}
	}
	e, err := s.broker.Inspect.Explain(who, c.Topic, &message.Message{Payload: slices.Concat(payload, []byte(c.Payload)), QoS: message.QoS(qos), Retain: valueOf(c.Retain)})
	reply := Reply{Topics: Topics{Names: e.Topics}, Deliveries: e.Deliveries, Steps: e.Steps}
	if e.Cut {
		reply.Note = "there are more steps, deliveries or payloads than are listed"
	}
	return reply, err
}

func (s *Service) tree(l listing) (Reply, error) {
	const mark = ">" // so that even the cursor after an empty level is not empty
	var after *string
	if last, ok := strings.CutPrefix(l.Cursor, mark); ok {
		after = &last
	} else if l.Cursor != "" {
		return Reply{}, errCursor
	}
	if topic.HasWildcard(l.Topic) {
		return Reply{}, fmt.Errorf("topic %q: it is the parent of one level, so it takes no + or #", l.Topic)
	}
	prefix := l.Topic
	if prefix != "" && !strings.HasSuffix(prefix, "/") {
		prefix += "/"
	}
	found := s.broker.Inspect.Tree(l.caller.Client, prefix, l.search(), after, l.limit)
	reply := replyWith(found, func(last *inspect.Branch) string { return mark + last.Topic })
	reply.Tree = found.Items
	return reply, nil
}

// A Status is the broker's figures now, and its load over the last minutes.
type Status struct {
	Version       string            `json:"version"`
	UptimeSeconds int64             `json:"uptime_seconds"`
	Connected     int64             `json:"connected"`
	Sessions      int64             `json:"sessions"`
	Subscriptions int64             `json:"subscriptions"`
	Rules         int64             `json:"rules"`
	Retained      int64             `json:"retained"`
	Queued        int64             `json:"queued"`
	StoreBytes    int64             `json:"store_bytes"`
	DiskBytes     int64             `json:"disk_bytes"`
	Warnings      []inspect.Warning `json:"warnings"`
	StoreFull     bool              `json:"store_full"`
	StoreDamage   string            `json:"store_damage,omitempty"`
	Auth          bool              `json:"auth"`
	Remotes       []string          `json:"remotes"`
	Matcher       Matcher           `json:"matcher"`
	Cluster       *ClusterView      `json:"cluster,omitempty"`
	Samples       []stats.Sample    `json:"samples"`
	// User is the caller's, if it has logged in. Unless it ReadsAll, the ACL keeps some topics' contents out of its replies.
	User     string `json:"user,omitempty"`
	ReadsAll bool   `json:"reads_all"`
}

func (s *Service) status(c call) (Reply, error) {
	f, cluster := s.broker.Stats(), s.node.Cluster()
	return Reply{Revision: new(s.broker.Admin.Revision()), Status: &Status{
		Auth: s.broker.Policy().HasAuth(), Version: s.broker.Inspect.Version(), UptimeSeconds: int64(f.Uptime.Seconds()), Connected: f.Connected, Sessions: f.Sessions,
		Subscriptions: f.Subscriptions, Rules: f.Rules, Retained: f.Retained, Queued: f.Queued, StoreBytes: f.StoreBytes,
		StoreFull: f.StoreFull != 0, StoreDamage: s.broker.Inspect.StoreDamage(), Remotes: append([]string{}, s.node.Remotes()...), Samples: s.broker.Inspect.Samples(),
		User: message.NamedUser(c.caller.User), ReadsAll: s.broker.Inspect.ReadsAll(c.caller.Client),
		Cluster: cluster, Matcher: s.node.Matcher(), DiskBytes: f.DiskBytes, Warnings: append(s.broker.Inspect.Warnings(), cluster.warnings()...),
	}}, nil
}

func (s *Service) traffic(l listing) (Reply, error) {
	const fewest = 2 // one node, and the others
	if l.limit < fewest {
		return Reply{}, fmt.Errorf("limit must be at least %d", fewest)
	}
	const deepest = 32
	if len(l.Inside) > deepest {
		return Reply{}, fmt.Errorf("inside takes at most %d nodes", deepest)
	}
	if err := checkFilter("topic", l.Topic); err != nil {
		return Reply{}, err
	}
	return Reply{Traffic: new(s.broker.Inspect.Flows(traffic.Query{Search: l.Search, Client: l.Client, Topic: l.Topic, Limit: l.limit}, l.Inside...))}, nil
}
