package admin

import (
	"cmp"
	"time"

	"github.com/vtmq/vtmq/internal/broker/preview"
	"github.com/vtmq/vtmq/internal/catalogue"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/storage"
)

// Describe returns the topic once its description is stored and in force.
func (a *Admin) Describe(r Request, s catalogue.DescribeRequest) (view catalogue.View, _ Result, _ error) {
	result, err := a.perform(r, func() (*storage.Change, *preview.Preview, error) {
		if err := s.Check(); err != nil {
			return nil, nil, err
		}
		if err := a.checkDiskSpace(); err != nil && !s.Forget {
			return nil, nil, err
		}
		names, entry := a.o.Rules.Names(s.Topic), r.entry("describe "+s.Topic)
		if s.Forget {
			entry.Summary = message.Clip("forget " + s.Topic)
		}
		before, after, err := a.o.Catalogue.PreviewDescribe(names, s)
		entry.Described = &storage.Described{Topic: names[0], Before: before, After: after}
		return entry, a.previewDescription(entry.Described, s.Forget), err
	}, func(entry *storage.Change) (err error) {
		if view, _, err = a.o.Catalogue.For(a.o.Rules.Actual(s.Topic)).Describe(a.o.Rules.Names(s.Topic), s, time.Now()); err != nil {
			return err
		}
		a.o.Router.TopicChanged(view.Topic)
		if s.Forget {
			a.o.Held.Discard(view.Topic)
		} else if s.Open != nil && !*s.Open {
			a.o.Held.Discard("")
		}
		view.Held = a.o.Held.Counts()[view.Topic]
		return nil
	})
	return view, result, err
}

func (a *Admin) undoDescription(r Request, findAgain func() error) (Result, error) {
	if r.undo.Taught != nil {
		return a.undoTeach(r, findAgain)
	}
	return a.perform(r, func() (*storage.Change, *preview.Preview, error) {
		if err := cmp.Or(findAgain(), a.checkDiskSpace()); err != nil {
			return nil, nil, err
		}
		undone, entry := r.undo.Described, r.entry("")
		names := a.o.Rules.Names(undone.Topic)
		now, _, err := a.o.Catalogue.PreviewDescribe(names, catalogue.DescribeRequest{Topic: undone.Topic})
		entry.Described = &storage.Described{Topic: names[0], Before: now, After: undone.Before}
		return entry, a.previewDescription(entry.Described, false), cmp.Or(err, r.undo.CheckDescription(names, now))
	}, func(entry *storage.Change) error {
		_, _, err := a.o.Catalogue.SetDescription(a.o.Rules.Names(entry.Described.Topic), entry.Described.After, time.Now())
		a.o.Router.TopicChanged(entry.Described.Topic)
		a.o.Held.Discard("")
		return err
	})
}

func (a *Admin) previewDescription(d *storage.Described, forget bool) *preview.Preview {
	opens := func(d *storage.Description) bool { return d != nil && d.Open != nil && *d.Open }
	closes := forget || d.After != nil && d.After.Open != nil && !*d.After.Open || opens(d.Before) && !opens(d.After)
	p := preview.New()
	if opens(d.After) && !opens(d.Before) {
		p.Access = []string{"messages that are routed by meaning could land on " + d.Topic}
	}
	if count := a.o.Held.Counts()[d.Topic]; count > 0 && closes {
		p.AddQueue("held for "+d.Topic, int64(count), "is deleted if the topic is no longer open")
		p.Warn("the messages held for %s could be deleted: %d", d.Topic, count)
	}
	return p
}

// SetMeaning puts the config's semantic section and its checked descriptions in force.
func (a *Admin) SetMeaning(settings catalogue.Settings, descriptions []catalogue.DescribeRequest) {
	a.editMu.Lock()
	defer a.editMu.Unlock()
	a.o.Catalogue.Configure(settings)
	a.o.Catalogue.SetConfig(descriptions, a.o.Rules.Names)
	a.o.Router.SettingsChanged()
	a.o.Held.Discard("")
}
