package mosquitto

import (
	"slices"
	"strings"

	"github.com/vtmq/vtmq/internal/mosquitto/conf"
)

// bystanders are those of Mosquitto's own plugins that have no say in who connects or which topics they use.
var bystanders = strings.Fields(`mosquitto_add_properties mosquitto_client_lifetime_stats mosquitto_client_properties
	mosquitto_connection_state mosquitto_force_retain mosquitto_message_timestamp mosquitto_payload_modification
	mosquitto_payload_size_stats mosquitto_print_ip_on_publish mosquitto_sparkplug_aware mosquitto_tick_interval`)

const sqlitePlugin = "mosquitto_persist_sqlite"

// checkPlugins stops the import at each plugin that may keep clients out, which is any that is not known to do otherwise.
// Those that only read a password or ACL file are not among a listener's Plugins, and are carried over with its logins.
func (t *translation) checkPlugins() {
	inUse := map[*conf.Directive]bool{}
	for _, l := range t.from.Listeners {
		for _, d := range l.Plugins {
			inUse[d] = true
		}
	}
	for _, p := range t.from.Plugins {
		switch {
		case p.Name == sqlitePlugin && !t.noDatabase:
			t.stop(p.Line.Errorf("this plugin holds the retained values and sessions, and vtmq reads them only from mosquitto.db; " +
				"import with --no-database, and bring the values over with a bridge"))
		case p.Name == sqlitePlugin:
			t.leave(p.Line, "vtmq has a store of its own, which starts empty.")
		case !inUse[p.Line]:
			continue
		case slices.Contains(bystanders, p.Name):
			t.leave(p.Line, "vtmq loads no plugins. %s has no part in logins; a rule, or a hook in a program that embeds vtmq, can do its work.", p.Name)
		default:
			t.stop(p.Line.Errorf("logins or rights may depend on the plugin %q, and vtmq loads no plugins; "+
				"put its users in a password_file and their rights in an acl_file, and import a config without this line and its options", p.Name))
		}
		t.leaveSection(p.Section, "plugin")
	}
}
