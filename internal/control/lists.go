package control

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/vtmq/vtmq/internal/broker/inspect"
	"github.com/vtmq/vtmq/internal/history"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/internal/search"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// The lengths of pages, unless limit says otherwise.
const (
	maxPage     = 10_000
	defaultPage = 1000
	shortPage   = 100
)

// A listing is a call for one page of a list.
type listing struct {
	call
	limit int
}

// paged checks the fields that lists share.
func paged(usual int, list func(*Service, listing) (Reply, error)) func(*Service, call) (Reply, error) {
	return func(s *Service, c call) (Reply, error) {
		if c.Limit != nil && (*c.Limit < 1 || *c.Limit > maxPage) {
			return Reply{}, fmt.Errorf("limit must be between 1 and %d", maxPage)
		}
		return list(s, listing{c, cmp.Or(valueOf(c.Limit), usual)})
	}
}

var errCursor = errors.New("cursor must be one from the last reply")

// numericCursor is 0 for the first page.
func (l listing) numericCursor() (uint64, error) {
	at, err := strconv.ParseUint(cmp.Or(l.Cursor, "0"), 10, 63)
	if err != nil {
		return 0, errCursor
	}
	return at, nil
}

// replyWith starts the reply with a page. cursor gives the one that follows an item.
func replyWith[T any](p page.Page[T], cursor func(last T) string) Reply {
	reply := Reply{Total: &p.Total}
	if p.More {
		reply.Cursor = cursor(p.Last())
	}
	return reply
}

func checkFilter(field, filter string) error {
	if err := topic.CheckFilter(filter); err != nil && filter != "" {
		return fmt.Errorf("%s %q: %w", field, filter, err)
	}
	return nil
}

func checkAmong[T ~string](field, given string, known ...T) (err error) {
	if given != "" {
		_, err = lookup(field, given, known, func(name T) string { return string(name) })
	}
	return err
}

func (l listing) search() search.Search { return search.For(l.Search) }

func findsRule(s search.Search, r *virtualtopic.Rule) bool {
	return s.Finds(string(r.Kind), r.Client, r.User, r.Name, r.From, r.Topic, r.About, r.As, r.When, r.Remote) || s.Finds(r.To...) || findsPrograms(s, &r.Spec) ||
		r.Kind.HasBacklog() && s.Finds(r.Shares(), r.ShownURL()) || s.Finds(r.ID())
}

func findsPrograms(s search.Search, spec *virtualtopic.Spec) bool {
	return s.Finds(string(spec.Decode), spec.Map, spec.Unmap)
}

// findsChange also looks into the rules, of which a summary has only the start.
func findsChange(s search.Search, e history.Entry) bool {
	inRule := func(spec storage.NumberedSpec) bool {
		return findsPrograms(s, spec.Spec) || s.Finds(spec.From, spec.Topic, history.Text(spec)) || s.Finds(spec.To...)
	}
	return s.Finds(e.Summary, e.Who, e.Command) || slices.ContainsFunc(e.Added, inRule) || slices.ContainsFunc(e.Removed, inRule)
}

func (s *Service) listRules(l listing) (Reply, error) {
	after, err := l.numericCursor()
	err = cmp.Or(err, checkFilter("topic", l.Topic), checkAmong("kind", l.Kind, virtualtopic.Kinds()...),
		checkAmong("owner", l.Owner, virtualtopic.ByOperator, virtualtopic.ByConfig, virtualtopic.ByClient, virtualtopic.Learned))
	if err != nil {
		return Reply{}, err
	}
	revision, search := s.broker.Admin.Revision(), l.search() // first, so that it is never newer than the list
	rules := s.broker.Inspect.RulesOf(l.caller.Client)
	if l.caller.Operator {
		rules = s.broker.Inspect.Rules()
	}
	rules = slices.DeleteFunc(rules, func(r *virtualtopic.Rule) bool {
		return l.Kind != "" && string(r.Kind) != l.Kind || l.Owner != "" && string(r.Owner) != l.Owner || l.ID != "" && r.ID() != l.ID ||
			l.Client != "" && !r.MatchesClients(l.Client) || l.Topic != "" && !r.Mentions(l.Topic) || !findsRule(search, r)
	})
	place := func(r *virtualtopic.Rule) uint64 { return r.Number }
	if l.caller.Tenant() != "" { // a number would tell how many rules the other tenants have made
		own := slices.Clone(rules)
		place = func(r *virtualtopic.Rule) uint64 { return uint64(slices.Index(own, r) + 1) }
	}
	found := page.Of(rules, l.limit,
		func(r *virtualtopic.Rule) bool { return place(r) > after },
		func(a, b *virtualtopic.Rule) int { return cmp.Compare(a.Number, b.Number) })
	views := s.firstViews(found.Items)
	found.Items, found.More = found.Items[:len(views)], found.More || len(views) < len(found.Items)
	reply := replyWith(found, func(last *virtualtopic.Rule) string { return fmt.Sprint(place(last)) })
	reply.Rules, reply.Revision = views, &revision
	return reply, nil
}

func (s *Service) clients(l listing) (Reply, error) {
	client, user, search := virtualtopic.Glob(l.Client), virtualtopic.Glob(l.User), l.search()
	found := s.broker.Inspect.Clients(inspect.ClientQuery{
		Backlogged: valueOf(l.Backlogged), After: l.Cursor, Limit: l.limit,
		Matches: func(who virtualtopic.Client, connected bool) bool {
			return client(who.ID) && user(who.User) && (l.Connected == nil || *l.Connected == connected) && search.Finds(who.ID, who.User)
		},
	})
	reply := replyWith(found, func(last inspect.ClientView) string { return last.ID })
	reply.Clients = found.Items
	return reply, nil
}
