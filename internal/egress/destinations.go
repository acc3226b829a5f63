package egress

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vtmq/vtmq/internal/egress/kafka"
	"github.com/vtmq/vtmq/internal/egress/postgres"
	"github.com/vtmq/vtmq/internal/egress/push"
	"github.com/vtmq/vtmq/internal/egress/webhook"
	"github.com/vtmq/vtmq/virtualtopic"
)

// probeTimeout is how long a dry run waits for a destination.
const probeTimeout = 5 * time.Second

func (o *Options) destinationOf(rule *virtualtopic.Rule) push.Destination {
	sender := push.Sender{Identity: o.Identity, Lineage: rule.Lineage, Version: o.Version}
	switch rule.Destination() {
	case virtualtopic.Postgres:
		return postgres.New(rule)
	case virtualtopic.Kafka:
		return kafka.New(rule, sender)
	default:
		return webhook.New(rule, sender)
	}
}

// checkPush makes the checks that are a destination's own.
func (e *Egress) checkPush(spec virtualtopic.Spec) error {
	rule, err := virtualtopic.Compile(spec, 0)
	if err != nil {
		return err
	}
	check, namesFiles := webhook.Check, false
	switch rule.Destination() {
	case virtualtopic.Postgres:
		check, namesFiles = postgres.Check, postgres.NamesFiles(rule.URL)
	case virtualtopic.Kafka:
		check, namesFiles = kafka.Check, kafka.NamesFiles(rule.URL)
	default:
	}
	// An operator need not have any right to the broker's machine, and must not show its certificates to a host of their choice.
	e.mu.Lock()
	mayNameFiles := rule.Owner == virtualtopic.ByConfig || e.pushes.HasURL(rule.URL)
	e.mu.Unlock()
	if namesFiles && !mayNameFiles {
		return errors.New("url names a file on the broker's machine, which only a push in the config file may do")
	}
	return check(rule)
}

// Probe connects to the destination of a push that is not in force, changes nothing there, and says what is wrong.
// samples are payloads that the rule's map has made.
func (e *Egress) Probe(rule *virtualtopic.Rule, samples [][]byte) (problems []string) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	to := e.options.destinationOf(rule)
	defer to.Close()
	for _, err := range to.Probe(ctx, samples) {
		if !slices.Contains(problems, err.Error()) {
			problems = append(problems, err.Error())
		}
	}
	if len(problems) > 0 && ctx.Err() != nil {
		return []string{fmt.Sprintf("no answer within %s", probeTimeout)}
	}
	return problems
}
