package admin

import (
	"cmp"
	"fmt"
	"time"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker/preview"
	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/page"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// MaxBans is the most bans in force at once.
const MaxBans = 100_000

func (a *Admin) bans() *access.Bans { return &a.o.Router.Accounts.Bans }

// Bans lists those in force, in no particular order.
func (a *Admin) Bans() []*storage.Ban {
	inForce, _ := a.bans().List()
	return inForce
}

// A BanRequest asks for a ban, in place of any that its target has.
type BanRequest struct {
	Target storage.BanTarget
	// For is zero for a ban that lasts.
	For time.Duration
	// Force allows a ban that holds for the caller too.
	Force bool
}

// Ban keeps a target from connecting, and ends its connections. Their sessions stay.
func (a *Admin) Ban(r Request, wanted BanRequest) (Result, error) {
	return a.changeBan(r, func() (storage.BanChange, error) {
		ban := &storage.Ban{BanTarget: wanted.Target, Who: r.entry("").Who, Since: time.Now().UTC()}
		if wanted.For > 0 {
			ban.Until = ban.Since.Add(wanted.For)
		}
		c := storage.BanChange{Target: wanted.Target, Before: a.bans().Of(wanted.Target), After: ban}
		if wanted.Force {
			return c, nil
		}
		return c, r.checkLockout(c)
	})
}

// Unban ends the ban of exactly this target.
func (a *Admin) Unban(r Request, target storage.BanTarget) (Result, error) {
	return a.changeBan(r, func() (c storage.BanChange, err error) {
		if c = (storage.BanChange{Target: target, Before: a.bans().Of(target)}); c.Before == nil {
			err = fmt.Errorf("there is no ban of exactly the %s; the command bans lists them", message.Clip(target.String()))
		}
		return c, err
	})
}

func (a *Admin) undoBan(r Request, findAgain func() error) (Result, error) {
	return a.changeBan(r, func() (storage.BanChange, error) {
		if err := findAgain(); err != nil {
			return storage.BanChange{}, err
		}
		c, err := r.undo.BanChange(a.bans().Of(r.undo.Ban.Target))
		return c, cmp.Or(err, r.checkLockout(c))
	})
}

func (r *Request) checkLockout(c storage.BanChange) error {
	if c.After != nil && (access.Peer{Client: r.ID, User: r.User, Address: r.Source}).Is(c.Target) {
		return fmt.Errorf("a ban of the %s would lock you out; if another operator can end it, or it is for a short time, run ban with force", message.Clip(c.Target.String()))
	}
	return nil
}

// changeBan is the path of every change of bans. It needs no free disk space, so that whoever fills the store can be banned.
func (a *Admin) changeBan(r Request, prepare func() (storage.BanChange, error)) (Result, error) {
	a.editMu.Lock()
	defer a.editMu.Unlock()
	c, err := prepare()
	if err = cmp.Or(a.checkRevision(&r), err); err != nil {
		return Result{}, err
	}
	inForce, runOut := a.bans().List()
	if c.Before == nil && c.After != nil && len(inForce) >= MaxBans {
		return Result{}, fmt.Errorf("there can be up to %d bans", MaxBans)
	}
	entry := r.entry("unban " + c.Target.String())
	if c.After != nil {
		entry = r.entry("ban " + c.Target.String() + access.BanEnd(c.After))
	}
	switch entry.Ban = &c; {
	case r.DryRun:
		return Result{Revision: a.o.History.Revision(), Summary: entry.Summary, Preview: a.previewBan(c.After)}, nil
	case r.undo == nil && c.After.EndsWith(c.Before):
		return Result{Revision: a.o.History.Revision(), Summary: "this ban was already in force"}, nil
	}

	var changes []storage.BanChange
	for _, ban := range runOut {
		changes = append(changes, storage.BanChange{Target: ban.BanTarget})
	}
	changes = append(changes, c)
	ended := 0
	result, err := a.commitEntry(&r, entry, func() {
		for _, c := range changes {
			a.o.Store.SaveBan(c)
		}
	}, func() {
		a.bans().Change(changes...)
		ended = a.endBanned(c.After, r.ID)
		a.o.Shared.Log.Info("bans changed", "change", entry.Summary, "connections_ended", ended, "by", entry.Who)
	})
	if c.After != nil {
		result.Summary += fmt.Sprint("; connections ended: ", ended)
	}
	return result, err
}

// bannedBy lists the connections that a ban holds for. It may be nil.
func (a *Admin) bannedBy(ban *storage.Ban) (conns []*registry.Conn) {
	if ban == nil {
		return nil
	}
	for _, e := range a.o.Registry.List(func(_ virtualtopic.Client, connected bool) bool { return connected }) {
		if c := a.o.Registry.Conn(e); c != nil && (access.Peer{Client: c.ID, User: c.User, Address: c.Source}).Is(ban.BanTarget) {
			conns = append(conns, c)
		}
	}
	return conns
}

// endBanned comes after the ban is in force, so a connection that it misses has yet to be checked.
func (a *Admin) endBanned(ban *storage.Ban, callerID string) int {
	conns := a.bannedBy(ban)
	for _, c := range conns {
		a.o.Registry.EvictAfterReply(c, callerID, access.BanRefusal(message.AdministrativeAction, ban)) // a DISCONNECT cannot have the code Banned
	}
	if ban != nil { // a service that delivers directly keeps its grants while it is not connected
		a.o.Direct.WithdrawGrants()
	}
	return len(conns)
}

func (a *Admin) previewBan(ban *storage.Ban) *preview.Preview {
	var clientIDs []string
	for _, c := range a.bannedBy(ban) {
		clientIDs = append(clientIDs, c.ID)
	}
	p := preview.New()
	previewEnding(p, clientIDs)
	return p
}

// previewEnding adds the clients whose connections a change would end.
func previewEnding(p *preview.Preview, clientIDs []string) {
	if len(clientIDs) > 0 {
		p.Warn("connections that would end: %d", len(clientIDs))
	}
	if p.ClientCount == 0 {
		p.Clients, p.ClientCount = page.First(clientIDs, preview.MaxListed), len(clientIDs)
	}
}
