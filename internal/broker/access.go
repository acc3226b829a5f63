package broker

import (
	"github.com/vtmq/vtmq/internal/access"
	"github.com/vtmq/vtmq/internal/message"
	"github.com/vtmq/vtmq/virtualtopic"
)

// Policy is the rights in force. The edge checks logins.
func (b *Broker) Policy() *access.Policy { return b.policy.Load() }

// SetPolicy puts new rights in force. Call WithdrawGrants once the edge has ended the logins that are gone.
func (b *Broker) SetPolicy(policy *access.Policy) {
	b.lifeMu.Lock()
	b.policy.Store(policy)
	b.retainMu.Lock()
	b.routeMu.Lock()
	if acl := policy.ACL(); acl != nil {
		b.rules.SetAccess(acl)
	} else {
		b.rules.SetAccess(nil)
	}
	b.changed(change{everything: true})
	b.routeMu.Unlock()
	b.retainMu.Unlock()
	b.lifeMu.Unlock()
}

// WithdrawGrants makes the services that deliver directly ask for their rights again.
func (b *Broker) WithdrawGrants() {
	if !b.Policy().Open() {
		b.withdrawGrants()
	}
}

// SetOperator gives or takes away the operator's rights. Any goroutine may call it.
func (c *Client) SetOperator(operator bool) { c.operator.Store(operator) }

// Disconnect ends a connection whose login is no longer valid. Any goroutine may call it.
func (c *Client) Disconnect(why *message.Refusal) {
	c.operator.Store(false)
	c.broker.disconnect(c, why)
}

// disconnect ends a client's connection as if it were lost.
func (b *Broker) disconnect(c *Client, why *message.Refusal) {
	b.lifeMu.Lock()
	defer b.lifeMu.Unlock()
	if r := c.resident; r.client == c {
		b.leave(r)
		c.link.Close(why)
		b.advance(r)
	}
}

// mayReceive checks a queued delivery again, since rights may have changed while it waited.
func (c *Client) mayReceive(e *message.Envelope) bool {
	b := c.broker
	if b.Policy().ACL() == nil {
		return true
	}
	b.routeMu.RLock()
	defer b.routeMu.RUnlock()
	return b.rules.MayReceive(c.Client, e)
}

// checkRuleRights refuses a client's own rule that could never carry a message.
func (b *Broker) checkRuleRights(spec virtualtopic.Spec) error {
	acl := b.Policy().ACL()
	if acl == nil || spec.Owner != virtualtopic.ByClient || spec.About != "" {
		return nil
	}
	rule, err := virtualtopic.Compile(spec, 0)
	if err != nil {
		return err
	}
	could, verb := acl.CouldWrite, "writing to"
	if rule.Kind == virtualtopic.Subscribe {
		could, verb = acl.CouldRead, "reading"
	}
	for _, filter := range rule.ActualFilters(rule.OwnerClient()) {
		if !could(rule.OwnerClient(), filter) {
			return message.Refuse(message.NotAuthorized, "the ACL does not allow %s %s", verb, filter)
		}
	}
	return nil
}

// checkFilterRights refuses a filter that could never deliver anything.
func (c *Client) checkFilterRights(sub message.Subscription) error {
	acl, filter := c.broker.Policy().ACL(), sub.Filter
	if acl == nil || linkID(sub) != "" || virtualtopic.IsMine(filter) || virtualtopic.IsControl(filter) || virtualtopic.PhraseOf(filter) != "" || acl.CouldRead(c.Client, filter) {
		return nil
	}
	return message.Refuse(message.NotAuthorized, "the ACL allows reading nothing that this filter matches")
}
