package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// reloadTimeout leaves a node the time to check the passwords that have changed.
const reloadTimeout = 45 * time.Second

// reloadSubject is where a node is asked to reload. Its answer is the error, or empty.
func reloadSubject(run string) string { return "vtmq.reload." + run }

func (n *Node) listenForReloads() error {
	_, err := n.network.conn.Subscribe(reloadSubject(n.runID), func(request *nats.Msg) {
		var answer []byte
		if err := n.options.Reload(); err != nil {
			answer = []byte(err.Error())
		}
		_ = request.Respond(answer) // whoever asked notices silence
	})
	return err
}

// ReloadAll has each node that is up reload its config, one after the other, and says which have.
func (n *Node) ReloadAll() (note string, _ error) {
	var reloaded, failures []string
	for _, m := range n.members.list() {
		if !m.alive() {
			note += "; " + m.Name + " is down"
		} else if err := n.reload(m); err != nil {
			failures = append(failures, m.Name+": "+err.Error())
		} else {
			reloaded = append(reloaded, m.Name)
		}
	}
	if len(reloaded) > 0 {
		note = "; reloaded " + strings.Join(reloaded, ", ") + note
	}
	if len(failures) > 0 {
		return "", errors.New(strings.Join(failures, "; ") + note)
	}
	return strings.TrimPrefix(note, "; "), nil
}

func (n *Node) reload(m member) error {
	ctx, cancel := context.WithTimeout(n.ctx, reloadTimeout)
	defer cancel()
	answer, err := n.network.conn.RequestWithContext(ctx, reloadSubject(m.Run), nil)
	if err != nil {
		return fmt.Errorf("it did not answer: %w", err)
	} else if len(answer.Data) > 0 {
		return errors.New(string(answer.Data))
	}
	return nil
}
