package control

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/topic"
)

// topicsPage is the most topics in one reply.
const topicsPage = 10_000

func (s *Service) describe(c call) (Reply, error) {
	statement := c.Statement()
	view, err := s.broker.Describe(statement)
	if statement.Forget {
		return Reply{Note: view.Topic + " is out of the catalogue, until it is seen again"}, err
	}
	return Reply{Topics: []catalogue.View{view}}, err
}

func (s *Service) topics(c call) (Reply, error) {
	filter := cmp.Or(c.Filter, topic.Rest)
	if err := topic.CheckFilter(filter); err != nil {
		return Reply{}, fmt.Errorf("filter %q: %w", filter, err)
	}
	views := slices.DeleteFunc(s.broker.Topics(c.caller, filter), func(v catalogue.View) bool { return v.Topic <= c.Cursor })
	if len(views) > topicsPage {
		return Reply{Topics: views[:topicsPage], Cursor: views[topicsPage-1].Topic}, nil
	}
	if len(views) == 0 && s.broker.Policy().ACL() != nil {
		return Reply{Topics: views, Note: "only topics that the ACL lets this user read are listed"}, nil
	}
	return Reply{Topics: views}, nil
}

func (s *Service) find(c call) (Reply, error) {
	chosen, candidates := s.broker.Find(c.caller, c.Text)
	found := &Found{Candidates: candidates}
	if chosen != "" {
		found.Topic = &chosen
	}
	return Reply{Found: found}, nil
}
