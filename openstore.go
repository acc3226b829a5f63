package vtmq

import (
	"fmt"
	"slices"

	"github.com/vtmq/vtmq/internal/broker/admin"
	"github.com/vtmq/vtmq/internal/cluster"
	"github.com/vtmq/vtmq/storage"
	"github.com/vtmq/vtmq/virtualtopic"
)

// openStore opens a single node's store, and checks the config against it before anything is written there.
func (n *node) openStore(s *settings, options storage.Options) (err error) {
	if err := cluster.CheckNotMember(options.Dir); err != nil {
		return err
	}
	if !storage.Exists(options.Dir) {
		if err := s.CheckRules(); err != nil {
			return err
		}
	}
	if n.store, err = storage.Open(options); err != nil {
		return err
	}
	peek := n.store.PeekRules
	if slices.ContainsFunc(s.Rules, func(spec virtualtopic.Spec) bool { return spec.Parent != "" }) {
		peek = n.store.Peek // a parent may be a stored session's subscription
	}
	stored, err := peek()
	if err != nil {
		return err
	}
	if fromConfig := stored.Rules.Stale(nil); s.File == "" && s.Rules == nil && len(fromConfig) > 0 {
		return fmt.Errorf("there is no config.yaml here, and the store in %s has rules that came from a config file: %d, such as %s.\n"+
			"Starting would remove them. Name that file with --config FILE, or to remove them, name a file that says: rules: []\n"+
			"A program that embeds the broker removes them with Options.Rules that are empty, but not nil",
			options.Dir, len(fromConfig), fromConfig[0])
	}
	return s.Locate(admin.CheckConfigRules(stored, s.Rules))
}
