package conf

import (
	"cmp"
	"path/filepath"
	"slices"
)

// maxSections bounds the listeners, the connections and the plugins, each by themselves.
const maxSections = 1000

// A Config is what one version of Mosquitto makes of a config's files.
type Config struct {
	Version Version
	// Possible has each version that may have run this config, Version included.
	Possible []Version
	// MoreOpen has the readings of those among them that let in more clients.
	MoreOpen []*Config

	Files      []string
	Directives []*Directive
	// Section has the directives that apply to the whole broker.
	Section
	Listeners []*Listener
	Bridges   []*Bridge
	Plugins   []*Plugin
	// Structure has the directives that only decide what others apply to, such as include_dir.
	Structure []*Directive
}

// Database is the path of mosquitto.db as the config has it, or empty if Mosquitto keeps none.
func (c *Config) Database() string {
	if !c.Last("persistence").True() {
		return ""
	}
	location, file := c.Last("persistence_location").Text(), cmp.Or(c.Last("persistence_file").Text(), "mosquitto.db")
	if c.Version == V16 { // It puts no slash between the two.
		return location + file
	}
	return filepath.Join(location, file)
}

// A position is what the next directive of one file applies to. Each file has its own, so a listener or a connection
// neither reaches into an included file nor out of it.
type position struct {
	listener *Listener
	bridge   *Bridge
	plugin   *Plugin
}

type interpreter struct {
	*Config
	// unnamed is the default listener, which takes the directives that no listener line comes before.
	unnamed     *Listener
	perListener bool
	hasLogins   bool // some directive about logins has been read
	pluginOf    map[*Directive]*Plugin
}

func interpret(directives []*Directive, version Version) (*Config, error) {
	in := interpreter{
		Config:   &Config{Version: version, Directives: directives, Section: Section{}},
		unnamed:  &Listener{Port: defaultPort, Section: Section{}},
		pluginOf: map[*Directive]*Plugin{},
	}
	positions := map[int]*position{}
	for _, d := range directives {
		if positions[d.source] == nil {
			positions[d.source] = &position{listener: in.unnamed}
		}
		if err := in.apply(d, positions[d.source]); err != nil {
			return nil, err
		}
		if max(len(in.Listeners), len(in.Bridges), len(in.Plugins)) > maxSections {
			return nil, d.Errorf("a config cannot have more than %d of these", maxSections)
		}
	}
	if err := in.finishListeners(); err != nil {
		return nil, err
	}
	for _, b := range in.Bridges {
		if err := b.finish(version); err != nil {
			return nil, err
		}
	}
	return in.Config, nil
}

func (in *interpreter) apply(d *Directive, at *position) (err error) {
	switch d.Key {
	case "include_dir":
		if d.includes() {
			in.Structure = append(in.Structure, d)
		}
		return nil
	case "per_listener_settings":
		if d.True() && !in.perListener && in.hasLogins {
			return d.Errorf("it must come before every directive about logins")
		}
		in.perListener, in.Structure = in.perListener || d.True(), append(in.Structure, d)
		return nil
	case "listener":
		at.listener, err = newListener(d)
		in.Listeners = append(in.Listeners, at.listener)
		return err
	case "port", "bind_address":
		if in.unnamed.add(d); in.Version == V21 {
			at.listener = in.unnamed
		}
		return nil
	case "connection":
		if slices.ContainsFunc(in.Bridges, func(b *Bridge) bool { return b.Name == d.Word() }) {
			return d.Errorf("an earlier connection has the same name")
		}
		at.bridge = &Bridge{Name: d.Word(), Line: d, Section: Section{}}
		in.Bridges = append(in.Bridges, at.bridge)
	case "plugin", "global_plugin", "plugin_load":
		at.plugin = newPlugin(d)
		in.Plugins, in.pluginOf[d] = append(in.Plugins, at.plugin), at.plugin
	case "plugin_use":
		loaded := slices.IndexFunc(in.Plugins, func(p *Plugin) bool { return p.Line.Key == "plugin_load" && p.Line.Word() == d.Value })
		if loaded < 0 {
			return d.Errorf("no plugin_load before it has that name")
		}
		at.plugin, in.pluginOf[d], in.Structure = in.Plugins[loaded], in.Plugins[loaded], append(in.Structure, d)
	}
	in.hasLogins = in.hasLogins || d.scope == ofLogins
	switch {
	case d.scope == ofListener || d.scope == ofLogins && in.perListener:
		at.listener.add(d)
	case d.scope == ofBridge && at.bridge == nil:
		return d.Errorf("no connection comes before it in this file")
	case d.scope == ofBridge:
		at.bridge.add(d)
	case d.scope == ofPlugin && at.plugin == nil:
		return d.Errorf("no plugin comes before it in this file")
	case d.scope == ofPlugin:
		at.plugin.add(d)
	default:
		in.add(d)
	}
	return nil
}
