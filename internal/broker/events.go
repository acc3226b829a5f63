package broker

import (
	"encoding/json"
	"time"

	"github.com/vtmq/vtmq/internal/broker/registry"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/virtualtopic"
)

// An event is the payload that says that a client has come or gone.
type event struct {
	Event   string    `json:"event"`
	Client  string    `json:"client"`
	User    string    `json:"user"`
	Tenant  string    `json:"tenant"`
	Address string    `json:"address"`
	Time    time.Time `json:"time"`
	Reason  string    `json:"reason"`
}

// publishEvent is part of the registry's step, so the events of a client are in order, and ahead of its will.
func (b *Broker) publishEvent(presence registry.Presence) {
	if !b.router.MayReach(virtualtopic.Events + topic.Rest) {
		return
	}
	e := event{Event: "disconnected", User: presence.User, Time: time.Now().UTC(), Reason: presence.Reason}
	if e.Tenant, e.Client = topic.SplitTenant(presence.ID); presence.Connected {
		e.Event = "connected"
	}
	if presence.Source.IsValid() {
		e.Address = presence.Source.String()
	}
	name := virtualtopic.Events + e.Event + "/" + virtualtopic.Escape(e.Client)
	if topic.CheckName(name) != nil { // the ID is too long for a topic
		b.shared.Drops.Add(message.DropRefused, presence.ID, name, 1)
		return
	}
	payload, _ := json.Marshal(e) // it has only texts and a time
	p, m := b.newPublisher(virtualtopic.Client{}), &message.Message{Payload: payload, QoS: message.AtLeastOnce}
	defer p.Close()
	p.Begin(m)
	if pl := p.NewPlan(name); p.refusal(pl) != nil {
		p.drop(pl, m, message.Loss{Reason: message.DropRefused})
	} else if p.checkSpace(pl, m) != nil {
		p.drop(pl, m, message.Loss{Reason: message.DropStoreFull})
	} else {
		p.send(pl, m, nil)
	}
}
