package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/broker/preview"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// MaxUsers is the most stored users.
const MaxUsers = 1_000_000

// A UserEdit adds, changes or deletes a stored user. What it leaves out stays as it is, unless Replace is set.
type UserEdit struct {
	Name, Password, Hash, Tenant string
	ACL                          []string
	Operator                     *bool
	Replace, Delete              bool
}

// A UserError names the edit that was refused.
type UserError struct {
	Index int
	Err   error
}

func (e *UserError) Error() string { return e.Err.Error() }
func (e *UserError) Unwrap() error { return e.Err }

// Users lists the stored users that matches picks, in no particular order.
func (a *Admin) Users(matches func(*storage.User) bool) []*storage.User {
	return a.o.Router.Accounts.Users(matches)
}

// WithUsers returns a request for ChangeRules that makes these edits too, in the same change. It hashes their passwords,
// which can take long and so comes before any lock. quick says that there were too many for slow hashes.
func (a *Admin) WithUsers(r Request, policy *access.Policy, edits []UserEdit) (_ Request, quick bool, err error) {
	var passwords []access.NewPassword
	var places []int
	named := make(map[string]bool, len(edits))
	for i, edit := range edits {
		present := a.o.Router.Accounts.User(edit.Name)
		after, err := edit.appliedTo(present)
		if err = cmp.Or(edit.check(policy), err); err == nil && named[edit.Name] {
			err = errors.New("this user is also in an earlier item")
		}
		if err != nil {
			return r, false, &UserError{i, err}
		}
		if named[edit.Name] = true; edit.Password != "" {
			passwords, places = append(passwords, access.NewPassword{Password: edit.Password, Hash: after.Hash, Operator: after.Operator}), append(places, i)
		}
	}
	if len(passwords) > access.MaxPasswords {
		return r, false, fmt.Errorf("one change takes up to %d plain passwords; split it, or give hashes", access.MaxPasswords)
	}
	if r.users = edits; r.DryRun || len(passwords) == 0 {
		return r, false, nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		select {
		case <-a.o.Workers.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	if quick, err = access.HashPasswords(ctx, passwords); err != nil {
		return r, false, cmp.Or(a.o.Workers.Err(), err)
	}
	for i, at := range places {
		edits[at].Password, edits[at].Hash = "", passwords[i].Hash
	}
	return r, quick, nil
}

func (e UserEdit) check(policy *access.Policy) error {
	switch {
	case e.Delete && (e.Password != "" || e.Hash != "" || e.Tenant != "" || e.ACL != nil || e.Operator != nil || e.Replace):
		return errors.New("delete takes no other field than user")
	case e.Delete:
		return nil
	case e.Password != "" && e.Hash != "":
		return errors.New("give password or hash, not both")
	}
	err := cmp.Or(policy.CheckStoredName(e.Name), access.CheckLines(e.ACL))
	if e.Password != "" {
		err = cmp.Or(err, access.CheckPassword(e.Password))
	}
	if e.Hash != "" {
		err = cmp.Or(err, access.CheckStoredHash(e.Hash))
	}
	if e.Tenant != "" {
		err = cmp.Or(err, topic.CheckTenant(e.Tenant))
	}
	return err
}

// appliedTo returns what the edit makes of a user, but for a password that has yet to be hashed. Nil is no user.
func (e UserEdit) appliedTo(present *storage.User) (*storage.User, error) {
	after := storage.User{Name: e.Name}
	switch {
	case present == nil && e.Delete:
		return nil, fmt.Errorf("there is no stored user %q", message.Clip(e.Name))
	case present == nil && e.Password == "" && e.Hash == "":
		return nil, errors.New("a new user needs password or hash")
	case e.Delete:
		return nil, nil
	case present != nil && e.Replace:
		after.Hash = present.Hash
	case present != nil:
		after = *present
	}
	after.Hash, after.Tenant = cmp.Or(e.Hash, after.Hash), cmp.Or(e.Tenant, after.Tenant)
	if e.ACL != nil {
		after.ACL = e.ACL
	}
	if e.Operator != nil {
		after.Operator = *e.Operator
	}
	if after.Operator && after.Tenant != "" {
		return nil, errors.New("an operator has no tenant; to make the one of the other, give replace")
	}
	return &after, nil
}

// prepareUsers works out what a request does to the users as they are now. editMu is held.
func (a *Admin) prepareUsers(r Request) (changes []storage.UserChange, err error) {
	accounts := &a.o.Router.Accounts
	if r.undo != nil {
		if changes, err = r.undo.UserChanges(accounts.User); err != nil {
			return nil, err
		}
	}
	for i, edit := range r.users {
		c := storage.UserChange{Before: accounts.User(edit.Name)}
		if c.After, err = edit.appliedTo(c.Before); err != nil {
			return nil, &UserError{i, err}
		}
		if edit.Password != "" { // only a dry run has any left
			c.After.Hash = ""
		}
		if !c.After.Equal(c.Before) {
			changes = append(changes, c)
		}
	}
	added, _, deleted := countUsers(changes)
	switch {
	case added > deleted && accounts.Count()+added-deleted > MaxUsers:
		return nil, fmt.Errorf("there can be up to %d stored users", MaxUsers)
	case added > 0: // changing or deleting one must work on a store that is nearly full
		err = a.checkDiskSpace()
	}
	return changes, err
}

func countUsers(changes []storage.UserChange) (added, changed, deleted int) {
	for _, c := range changes {
		switch {
		case c.Before == nil:
			added++
		case c.After == nil:
			deleted++
		default:
			changed++
		}
	}
	return added, changed, deleted
}

// entryWithUsers adds changes of users to the record of a change of rules, which may be nil.
func (r *Request) entryWithUsers(entry *storage.Change, changes []storage.UserChange) *storage.Change {
	switch {
	case len(changes) == 0:
		return entry
	case entry == nil:
		entry = r.entry(describeUsers(changes))
	case r.undo == nil:
		entry.Summary = message.Clip(describeUsers(changes) + "; " + entry.Summary)
	}
	entry.Users = changes
	return entry
}

// describeUsers words some changes, with no password or hash.
func describeUsers(changes []storage.UserChange) string {
	if len(changes) > 1 {
		added, changed, deleted := countUsers(changes)
		return fmt.Sprintf("users added: %d, changed: %d, deleted: %d", added, changed, deleted)
	}
	c, verb := changes[0], "change"
	if c.After == nil {
		return "delete user " + c.Name()
	} else if c.Before == nil {
		c.Before, verb = &storage.User{Hash: c.After.Hash}, "add"
	}
	parts := []string{verb + " user " + c.Name()}
	note := func(differs, has bool, with, without string) {
		if differs && has {
			parts = append(parts, with)
		} else if differs {
			parts = append(parts, without)
		}
	}
	note(c.After.Hash != c.Before.Hash, true, "new password", "")
	note(c.After.Tenant != c.Before.Tenant, c.After.Tenant != "", "tenant "+c.After.Tenant, "no tenant")
	note(c.After.Operator != c.Before.Operator, c.After.Operator, "operator", "no operator")
	note(!c.After.SameACL(c.Before), c.After.ACL != nil, fmt.Sprint("acl lines: ", len(c.After.ACL)), "no acl of its own")
	return strings.Join(parts, ", ")
}

// previewUsers adds the connections that some changes would end.
func (a *Admin) previewUsers(p *preview.Preview, changes []storage.UserChange) {
	ended := map[string]bool{}
	for _, c := range changes {
		ended[c.Name()] = c.Before == nil || c.After == nil || access.Stamp(c.Before) != access.Stamp(c.After)
	}
	if len(ended) == 0 {
		return
	}
	var clientIDs []string
	for _, e := range a.o.Registry.List(func(who virtualtopic.Client, connected bool) bool { return connected && ended[who.User] }) {
		clientIDs = append(clientIDs, e.ClientID())
	}
	previewEnding(p, clientIDs)
}

// saveUsers is part of the commit that stores a change. entry may be nil.
func (a *Admin) saveUsers(entry *storage.Change) {
	if entry != nil {
		for _, c := range entry.Users {
			a.o.Store.SaveUser(c)
		}
	}
}

// changeOnlyUsers stores a change that has no rules, and puts it in force.
func (a *Admin) changeOnlyUsers(r *Request, entry *storage.Change) (Result, error) {
	return a.commitEntry(r, entry, func() { a.saveUsers(entry) }, func() { a.applyUsers(r, entry.Users) })
}

// applyUsers puts the users of a stored change in force.
func (a *Admin) applyUsers(r *Request, changes []storage.UserChange) {
	if len(changes) > 0 {
		a.o.Broker.ApplyUsers(changes, r.ID)
		a.o.Shared.Log.Info("users changed", "change", message.Clip(describeUsers(changes)), "by", r.User)
	}
}
