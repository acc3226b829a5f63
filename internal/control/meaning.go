package control

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/internal/topic"
)

func (s *Service) describe(c call) (Reply, error) {
	request := c.DescribeRequest()
	view, outcome, err := s.broker.Admin.Describe(c.order(), request)
	reply := s.replyTo(outcome)
	if request.Forget && !reply.DryRun {
		reply.Note = view.Topic + " is out of the catalogue, until it is seen again"
	} else if !reply.DryRun && err == nil {
		if !s.broker.Inspect.MayRead(c.caller.Client, view.Topic) {
			view.Examples = request.Examples // the others may be messages that it was taught
		}
		reply.Topics.Views, reply.Matcher = []catalogue.View{view}, s.node.Matcher()
	}
	return reply, err
}

func (s *Service) topics(l listing) (Reply, error) {
	if err := checkFilter("filter", l.Filter); err != nil {
		return Reply{}, err
	}
	found := page.Of(s.broker.Inspect.Topics(l.caller.Client, cmp.Or(l.Filter, topic.Rest)), l.limit,
		func(v catalogue.View) bool { return v.Topic > l.Cursor },
		func(a, b catalogue.View) int { return cmp.Compare(a.Topic, b.Topic) })
	reply := replyWith(found, func(last catalogue.View) string { return last.Topic })
	if reply.Topics.Views = found.Items; len(found.Items) == 0 && s.broker.Policy().ACL() != nil {
		reply.Note = "only topics that the ACL lets this user read are listed"
	}
	return reply, nil
}

func (s *Service) unrouted(l listing) (_ Reply, err error) {
	if err := checkFilter("filter", l.Filter); err != nil {
		return Reply{}, err
	}
	after := catalogue.Group{Held: math.MaxInt}
	if held, name, _ := strings.Cut(l.Cursor, " "); l.Cursor != "" {
		after.Topic = name
		if after.Held, err = strconv.Atoi(held); err != nil {
			return Reply{}, errCursor
		}
	}
	found := s.broker.Inspect.Unrouted(l.caller.Client, cmp.Or(l.Filter, topic.Rest), l.search(), after, l.limit)
	reply := replyWith(found, func(last catalogue.Group) string { return fmt.Sprint(last.Held, " ", last.Topic) })
	if reply.Unrouted = found.Items; s.broker.Policy().ACL() != nil {
		reply.Note = "only topics that the ACL lets this user read are listed"
	}
	return reply, nil
}

func (s *Service) teach(c call) (Reply, error) {
	return s.replyWithNote(s.broker.Admin.Teach(c.order(), c.From, c.To[0]))
}

func (s *Service) find(c call) (Reply, error) {
	chosen, candidates := s.broker.Inspect.Find(c.caller.Client, cmp.Or(c.caller.Tenant(), c.Tenant), c.Text)
	found := &Found{Candidates: candidates}
	if chosen != "" {
		found.Topic = &chosen
	}
	return Reply{Found: found, Matcher: s.node.Matcher()}, nil
}
