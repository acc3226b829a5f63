// Package catalogue lists the actual topics that were seen or described, and matches messages and phrases
// against them.
//
// Recording a topic costs a map entry. Words are indexed only when a query needs them, so a broker that never
// routes by meaning pays almost nothing, and no publish waits for an index. Everything is capped. Topics that
// start with $ are never catalogued. Each tenant has a catalogue of its own, which goes by the words of the tenant's
// own names, and takes and gives the broker's.
package catalogue

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/storage"
)

const (
	// maxName is the longest topic that is catalogued.
	maxName = 512
	// maxFormer is how many former names a topic is still matched under.
	maxFormer = 4
	// When the catalogue is full, a topic can be evicted once it has been unused for this long.
	seenIdleLimit = 10 * time.Minute
	autoIdleLimit = 24 * time.Hour
	// textPerTopic is the bytes of name, and again of samples, that the catalogue has for each
	// topic that it may hold. An index takes up to 30 times the text, if no word repeats.
	textPerTopic = 64
	minText      = 1 << 20
	// evictionTries bounds the search for such a topic.
	evictionTries = 64
)

// Settings are the semantic section of the config.
type Settings struct {
	// Model is a name that was fetched, a folder, or "off". If it is empty, the default model is used once it has been fetched.
	Model string `yaml:"model" is:"model"`
	// Open holds filters for the topics that may receive messages routed by meaning.
	Open     []string   `yaml:"open" is:"filter"`
	Synonyms [][]string `yaml:"synonyms"`
	// MaxTopics includes the MaxAutoTopics under auto/.
	MaxTopics     int `yaml:"max_topics"`
	MaxAutoTopics int `yaml:"max_auto_topics"`
	MaxPhrases    int `yaml:"max_phrases"`
	// Hold and MaxHeld bound the messages that wait for a topic's first subscriber.
	Hold    time.Duration `yaml:"hold" max:"365d"`
	MaxHeld int           `yaml:"max_held"`
}

// A Store keeps the catalogue across restarts.
type Store interface {
	SaveTopic(storage.KnownTopic) storage.Ticket
	DeleteTopic(topic string) storage.Ticket
}

// A Catalogue is safe for concurrent use.
type Catalogue struct {
	store     Store
	tenant    string
	embedding *embedding // nil without a model

	makeMu    sync.Mutex // held from looking for a topic until one is made under auto/
	all, open index

	mu                     sync.RWMutex // taken last and held briefly; guards all below, and the entries
	settings               Settings
	analyzer               *semantic.Analyzer
	byTopic                map[string]*entry
	list                   []*entry // the same entries, to go through quickly
	evictCursor            int      // where in list the next search for a topic to evict starts
	nameBytes, sampleBytes int
	autos                  int
	phrases                phrases
	configRequests         []DescribeRequest // the config file's
	configured             []*entry          // those that they describe
}

// An entry's slices and description are replaced, never changed, so copies can share them.
type entry struct {
	storage.KnownTopic
	at       int       // in list
	used     time.Time // when it last had a message; Seen is the same, but saved only once a day
	sampling sampling
	vectors  *semantic.TopicVectors
	// config is the config file's description. It is not stored, and takes precedence over Description.
	config *storage.Description
}

// current is the topic with both its descriptions in force.
func (e *entry) current() *storage.KnownTopic {
	if e.config == nil {
		return &e.KnownTopic
	}
	known := e.KnownTopic
	known.Description = Combine(e.config, e.Description)
	return &known
}

// New returns an empty one, for the topics of no tenant.
func New(store Store, settings Settings) *Catalogue {
	c := newCatalogue(store, "")
	c.Configure(settings)
	return c
}

func newCatalogue(store Store, tenant string) *Catalogue {
	return &Catalogue{store: store, tenant: strings.Clone(tenant), byTopic: map[string]*entry{}, open: index{openOnly: true}, phrases: phrases{uses: map[string]int{}}}
}

// Configure puts new settings in force.
func (c *Catalogue) Configure(settings Settings) {
	analyzer := c.currentAnalyzer()
	if analyzer == nil || !slices.EqualFunc(settings.Synonyms, c.Settings().Synonyms, slices.Equal) {
		analyzer = semantic.NewAnalyzer(settings.Synonyms)
	}
	c.configure(settings, analyzer)
}

func (c *Catalogue) configure(settings Settings, analyzer *semantic.Analyzer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if analyzer != c.analyzer {
		c.analyzer = analyzer
		c.rereadPhrases()
		c.all.stale, c.open.stale = nil, nil
	}
	if !slices.Equal(settings.Open, c.settings.Open) {
		c.open.stale = nil
		c.embedding.rescanOpen()
	}
	c.settings = settings
}

// Settings returns those in force.
func (c *Catalogue) Settings() Settings {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.settings
}

// Analyze finds the words of a message or phrase.
func (c *Catalogue) Analyze(words string, payload []byte) semantic.Text {
	return c.currentAnalyzer().Text(words, payload)
}

func (c *Catalogue) currentAnalyzer() *semantic.Analyzer {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.analyzer
}

// Len is the number of topics.
func (c *Catalogue) Len() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.list)
}

// IsAuto reports whether a topic lies under auto/.
func IsAuto(name string) bool { return strings.HasPrefix(topic.Local(name), semantic.AutoPrefix) }

func catalogued(name string) bool {
	local := topic.Local(name)
	return local != "" && len(local) <= maxName && local[0] != '$'
}

// takes reports whether a topic can be in this catalogue.
func (c *Catalogue) takes(name string) bool {
	return catalogued(name) && topic.TenantOf(name) == c.tenant
}

// global is the broker's name for one of the tenant's, which is how the index knows its topics.
func (c *Catalogue) global(local string) string {
	if local == "" {
		return local
	}
	return topic.InTenant(c.tenant, local)
}

// byLocalName is a Requester's May for the index.
func (c *Catalogue) byLocalName(may func(string) bool) func(string) bool {
	return func(local string) bool { return may(c.global(local)) }
}

// IsOpen reports whether messages may be routed by meaning to the topic with these names, the actual one first.
func (c *Catalogue) IsOpen(names []string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	known := c.known(names)
	return c.isOpen(&known)
}

// known is what the catalogue holds of a topic, or would if it had room.
func (c *Catalogue) known(names []string) (known storage.KnownTopic) {
	if e := c.byTopic[names[0]]; e != nil {
		known = *e.current()
	}
	known.Topic, known.Former = names[0], formerOf(names)
	return known
}

// formerOf returns a topic's former names, sorted so that they do not depend on which name the publisher used.
func formerOf(names []string) []string {
	former := slices.Sorted(slices.Values(names[1:]))
	return slices.Clip(former[:min(len(former), maxFormer)])
}

func (c *Catalogue) isOpen(known *storage.KnownTopic) bool {
	if topic.CheckText(known.Topic) != nil {
		return false // it is from an old store, and nobody can receive it
	}
	if d := known.Description; d != nil && d.Open != nil {
		return *d.Open
	}
	opens := func(name string) bool {
		return IsAuto(name) || slices.ContainsFunc(c.settings.Open, func(filter string) bool {
			return topic.Overlap(filter, name) || topic.Overlap(filter, topic.Local(name))
		})
	}
	return opens(known.Topic) || slices.ContainsFunc(known.Former, opens)
}

func (c *Catalogue) insert(known storage.KnownTopic) *entry {
	e := &entry{KnownTopic: known, at: len(c.list), used: known.Seen}
	c.byTopic[e.Topic], c.list = e, append(c.list, e)
	c.count(e, 1)
	return e
}

// count adds an entry to the totals, or with -1 takes it out.
func (c *Catalogue) count(e *entry, sign int) {
	if IsAuto(e.Topic) {
		c.autos += sign
	}
	c.nameBytes += sign * len(e.Topic)
	for _, sample := range e.Samples {
		c.sampleBytes += sign * len(sample)
	}
}

func (c *Catalogue) maxText() int { return max(c.settings.MaxTopics*textPerTopic, minText) }

func (c *Catalogue) save(e *entry) storage.Ticket {
	c.markChanged(e.Topic)
	return c.store.SaveTopic(e.KnownTopic)
}

// forget undoes insert.
func (c *Catalogue) forget(e *entry) {
	last := c.list[len(c.list)-1]
	c.list[e.at], last.at = last, e.at
	c.list = slices.Delete(c.list, len(c.list)-1, len(c.list))
	delete(c.byTopic, e.Topic)
	c.count(e, -1)
}

func (c *Catalogue) remove(e *entry) storage.Ticket {
	c.forget(e)
	c.markChanged(e.Topic)
	return c.store.DeleteTopic(e.Topic)
}

// makeRoom evicts a topic if need be, and reports whether name can be added. A topic that someone requested
// may evict any that was merely seen. One that is merely seen may evict only a topic that is no longer used.
func (c *Catalogue) makeRoom(name string, requested bool, now time.Time) bool {
	needsAuto := IsAuto(name) && c.autos >= c.settings.MaxAutoTopics
	fits := func() bool { return requested || c.nameBytes+len(name) <= c.maxText() }
	if !needsAuto && len(c.list) < c.settings.MaxTopics && fits() {
		return true
	}
	tries := min(len(c.list), evictionTries)
	if requested && !needsAuto {
		tries = len(c.list)
	}
	for range tries {
		c.evictCursor = (c.evictCursor + 1) % len(c.list)
		e := c.list[c.evictCursor]
		unused := now.Sub(e.used)
		// Nothing is lost with a client's own topic, or with one that no message has joined.
		auto, spare := IsAuto(e.Topic), isOwn(e.Topic) || e.used.IsZero()
		if e.current().Description == nil &&
			(auto && (requested && spare || unused > autoIdleLimit) || !auto && !needsAuto && (requested || unused > seenIdleLimit)) {
			c.remove(e)
			return fits()
		}
	}
	return false
}
