package control

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vtmq/vtmq/internal/broker/admin"
	"github.com/vtmq/vtmq/internal/endpoint"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
)

// maxBannedName bounds what bans keep in memory. A client with a longer ID can be banned by its user.
const maxBannedName = 1024

var banTargetFields = []Field{
	{Name: "client", Help: "one client ID"},
	{Name: "tenant", Help: "the tenant of that client"},
	{Name: "user", Help: "one user name; REALM::NAME for a realm's user"},
	{Name: "address", Help: "an IP address, or a network such as 203.0.113.0/24"},
}

var banCommands = append(asChanges([]*Command{
	{
		Name: "ban", run: (*Service).ban,
		Summary: "Disconnect a client, a user or an address, and keep it out",
		Help:    "Give one of client, user and address. Sessions stay until they expire or are kicked.\nA device can choose another client ID, so ban a stolen one by its user.",
		Example: "vtmq ban --user sensor-17\nvtmq ban --client sensor-1 --tenant acme --for 12h\nvtmq ban --address 203.0.113.0/24 --dry-run",
		Fields: append(slices.Clip(banTargetFields),
			Field{Name: "for", Help: "how long it lasts, such as 90s, 12h or 30d (default: until unban)", Payload: true},
			Field{Name: "force", Help: "ban even if that locks you out", Flag: true}),
	},
	{
		Name: "unban", run: (*Service).unban,
		Summary: "End a ban",
		Example: "vtmq unban --user sensor-17",
		Fields:  banTargetFields,
	},
}), &Command{
	Name: "bans", run: paged(defaultPage, (*Service).listBans),
	Summary: "List the bans in force",
	Example: "vtmq bans --search sensor",
	Fields:  []Field{searchField, limitField, cursorField},
})

// A BanView is a ban as users see it.
type BanView struct {
	Client  string    `json:"client,omitempty"`
	Tenant  string    `json:"tenant,omitempty"`
	User    string    `json:"user,omitempty"`
	Address string    `json:"address,omitempty"`
	Who     string    `json:"who"`
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until,omitzero"`
}

func (s *Service) banTarget(c call) (target storage.BanTarget, err error) {
	given := slices.DeleteFunc([]string{c.Client, c.User, c.Address}, func(name string) bool { return name == "" })
	switch target = (storage.BanTarget{Client: c.Client, User: c.User}); {
	case !s.broker.Policy().HasAuth():
		err = errNoAuth
	case len(given) != 1:
		err = fmt.Errorf("%s needs exactly one of the fields client, user and address", c.command.Name)
	case len(given[0]) > maxBannedName:
		err = fmt.Errorf("a ban takes a name of up to %d bytes", maxBannedName)
	case c.Tenant != "" && c.Client == "":
		err = errors.New("tenant goes only with client; users and addresses are the same for all tenants")
	case c.Tenant != "":
		target.Client, err = topic.InTenant(c.Tenant, c.Client), topic.CheckTenant(c.Tenant)
	case c.Address != "":
		target.Address, err = endpoint.ParseNetwork(c.Address)
	}
	return target, err
}

func (s *Service) ban(c call) (_ Reply, err error) {
	wanted := admin.BanRequest{Force: valueOf(c.Force)}
	if wanted.Target, err = s.banTarget(c); err != nil {
		return Reply{}, err
	}
	if c.For != "" {
		if wanted.For, err = message.ParseDuration(c.For); err != nil || wanted.For == 0 {
			return Reply{}, fmt.Errorf("for: %w", cmp.Or(err, errors.New("it cannot be 0; leave it out for a ban that lasts")))
		}
	}
	outcome, err := s.broker.Admin.Ban(c.order(), wanted)
	if strings.Contains(c.Client+c.User, "*") {
		outcome.Summary += "; a ban is for one name, so * matches only itself"
	}
	return s.replyWithNote(outcome, err)
}

func (s *Service) unban(c call) (Reply, error) {
	target, err := s.banTarget(c)
	if err != nil {
		return Reply{}, err
	}
	return s.replyWithNote(s.broker.Admin.Unban(c.order(), target))
}

func (s *Service) listBans(l listing) (Reply, error) {
	if !s.broker.Policy().HasAuth() {
		return Reply{}, errNoAuth
	}
	search := l.search()
	bans := slices.DeleteFunc(s.broker.Admin.Bans(), func(b *storage.Ban) bool { return !search.Finds(b.String(), b.Who) })
	found := page.Of(bans, l.limit,
		func(b *storage.Ban) bool { return b.String() > l.Cursor },
		func(a, b *storage.Ban) int { return strings.Compare(a.String(), b.String()) })
	reply := replyWith(found, (*storage.Ban).String)
	reply.Bans = make([]BanView, len(found.Items))
	for i, b := range found.Items {
		view := BanView{User: b.User, Who: b.Who, Since: b.Since, Until: b.Until}
		if view.Tenant, view.Client = topic.SplitTenant(b.Client); b.Address.IsValid() {
			_, view.Address = b.Kind()
		}
		reply.Bans[i] = view
	}
	return reply, nil
}
