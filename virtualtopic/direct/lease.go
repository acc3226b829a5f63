package direct

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/mqttconn"
	"github.com/vtmq/vtmq/internal/route"
)

const (
	commandPrefix = "$ctrl/"
	replyTopic    = commandPrefix + "reply"
	noticeTopic   = route.NoticeTopic

	// reportEvery is how often counts go to the broker, if there are any.
	reportEvery = time.Second
	// renewals is how many times in one lease it is renewed.
	renewals = 10
)

var errReserved = errors.New("the topics under " + commandPrefix + " are this package's own")

// A request is the payload of the route and register commands.
type request struct {
	Ref     uint64         `json:"ref"`
	Topic   string         `json:"topic,omitempty"`
	Key     []byte         `json:"key,omitempty"`
	Address string         `json:"address,omitempty"`
	Reports []route.Report `json:"reports,omitempty"`
}

type reply struct {
	Ref          uint64              `json:"ref"`
	Route        *route.Route        `json:"route"`
	Registration *route.Registration `json:"registration"`
}

// A lease is the result of one registration: the signed pass, and how long it is valid.
type lease struct {
	signedPass []byte
	duration   time.Duration
	until      time.Time
	maxPayload int
	// upToDateAt is a time at which the client had acted on every notice that the broker had sent.
	upToDateAt time.Time
}

// command sends a control command and waits for the reply. It uses QoS 1, so that a refusal comes with a reason code.
func (s *session) command(ctx context.Context, name string, r request) (reply, error) {
	waiting := make(chan reply, 1)
	s.mu.Lock()
	s.lastRef++
	r.Ref, s.replies[s.lastRef] = s.lastRef, waiting
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.replies, r.Ref)
	}()
	payload, _ := json.Marshal(r) // a request holds nothing that can fail
	if err := s.publish(ctx, commandPrefix+name, &message.Message{Payload: payload, QoS: message.AtLeastOnce}); err != nil {
		return reply{}, err
	}
	return await(ctx, s, waiting, nil)
}

// receive takes a PUBLISH from the broker.
func (c *Client) receive(s *session, p *mqttconn.Packet) {
	switch p.Topic {
	case replyTopic:
		var r reply
		if json.Unmarshal(p.Payload, &r) == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			if waiting := s.replies[r.Ref]; waiting != nil {
				delete(s.replies, r.Ref)
				waiting <- r
			}
		}
	case noticeTopic:
		var notice route.Notice
		if json.Unmarshal(p.Payload, &notice) == nil {
			c.takeNotice(s, notice)
		}
	default:
		if c.brokerQueue.add(s, p) {
			c.log.Warn("the handlers are too slow, so QoS 0 messages from the broker are dropped")
		}
	}
}

// renew is register for an address that the broker has accepted before. If it no longer does,
// the lease goes on without it, and messages come through the broker.
func (c *Client) renew(ctx context.Context, s *session, reports []route.Report) error {
	err := c.register(ctx, s, c.listener.address(), reports)
	refused := errors.Is(err, ErrNotAuthorized)
	if !c.addressRefused.Swap(refused) && refused {
		c.log.Warn("peers cannot send here, so messages come through the broker", "error", err)
	}
	if refused {
		return c.register(ctx, s, "", reports)
	}
	return err
}

// register tells the broker this client's key and address, and renews the lease.
func (c *Client) register(ctx context.Context, s *session, address string, reports []route.Report) error {
	asked := time.Now()
	if notice := s.notices.processed(); notice > 0 {
		reports = append(slices.Clip(reports), route.Report{Notice: notice})
	}
	r, err := s.command(ctx, route.RegisterCommand, request{Key: c.identity.key, Address: address, Reports: reports})
	if err != nil {
		return err
	}
	got := r.Registration
	if got == nil || got.Lease <= 0 {
		return errors.New("the reply has no registration")
	}
	duration := time.Duration(got.Lease) * time.Millisecond
	c.listener.trust(got)
	renewed := &lease{signedPass: got.Pass, duration: duration, until: asked.Add(duration), maxPayload: got.MaxPayload}
	if s.notices.processed() >= got.Notices {
		renewed.upToDateAt = asked
	}
	s.lease.Store(renewed)
	return nil
}

// keepLease renews the lease and sends reports until the session is lost. Those packets also serve as the MQTT
// keepalive.
func (c *Client) keepLease(s *session) {
	early := rate.NewLimiter(confirmRate, confirmRate/2)
	for renewed, reported := time.Now(), time.Now(); ; {
		renewEvery := min(s.lease.Load().duration/renewals, s.conn.Keepalive/renewals)
		wait := min(reportEvery, renewEvery) - time.Since(reported)
		select {
		case <-time.After(wait):
		case <-s.renewal:
			if wait > 0 {
				if early.Wait(c.ctx) == nil {
					_ = c.keepAlive(s, nil) // after a refusal, the next report makes up for it
				}
				continue
			}
			s.renewSoon()
		case <-s.lost:
			return
		case <-c.ctx.Done():
			return
		}
		reports := c.routes.takeReports()
		if len(reports) > 0 || time.Since(renewed) >= renewEvery {
			if c.keepAlive(s, reports) == nil {
				renewed = time.Now()
			}
			c.routes.sweep()
			c.links.sweep()
		}
		reported = time.Now()
	}
}

// keepAlive calls report, and ends the session if the broker does not answer.
func (c *Client) keepAlive(s *session, reports []route.Report) error {
	ctx, cancel := context.WithTimeout(c.ctx, keepalive)
	defer cancel()
	err := c.report(ctx, s, reports)
	if errors.Is(err, context.DeadlineExceeded) {
		s.fail(fmt.Errorf("it has not answered for %s", keepalive))
	}
	return err
}

// report registers again, in as many commands as keep each one small.
func (c *Client) report(ctx context.Context, s *session, reports []route.Report) error {
	const commandBytes = 24 << 10 // escaping aside, well under the broker's limits.max_control_size
	for {
		count, size := 0, 0
		for ; count < len(reports) && size < commandBytes; count++ {
			size += len(reports[count].Topic) + 40
			for _, sent := range reports[count].Sent {
				size += len(sent.Client) + len(sent.Group) + 40
			}
		}
		if err := c.renew(ctx, s, reports[:count]); err != nil || count == len(reports) {
			return err
		}
		reports = reports[count:]
	}
}

// reportAll sends the counts that are left when the client closes.
func (c *Client) reportAll(s *session) {
	ctx, cancel := context.WithTimeout(c.ctx, stallTimeout)
	defer cancel()
	if reports := c.routes.takeReports(); len(reports) > 0 {
		_ = c.report(ctx, s, reports) // only counts are lost
	}
}
