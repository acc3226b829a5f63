package catalogue

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/vtmq/vtmq/internal/topic"
	"github.com/vtmq/vtmq/internal/wait"
	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/storage"
)

// maxTenants is how many can have a catalogue. Later ones share one that has no room.
const maxTenants = 100_000

// A Set has a Catalogue for each tenant, and one for the topics of none. A score depends on all topics of its
// catalogue, so only this keeps one tenant's words from moving another's guesses. They share the settings, the
// analyzer and the model. A Set is safe for concurrent use.
type Set struct {
	main, full *Catalogue

	mu       sync.RWMutex // taken before any Catalogue's
	byTenant map[string]*Catalogue
}

// NewSet holds the topics that were stored.
func NewSet(store Store, settings Settings, stored []storage.KnownTopic) *Set {
	s := &Set{main: New(store, settings), full: New(store, Settings{})}
	s.byTenant = map[string]*Catalogue{"": s.main}
	for _, known := range stored {
		s.KeepTopic(known)
	}
	return s
}

// KeepTopic adds a topic that is stored. It and ForgetTopic are only for a Set that is not in use yet.
func (s *Set) KeepTopic(known storage.KnownTopic) { s.For(known.Topic).insert(known) }

// ForgetTopic undoes KeepTopic.
func (s *Set) ForgetTopic(name string) {
	if c := s.For(name); c.byTopic[name] != nil {
		c.forget(c.byTopic[name])
	}
}

// For returns the catalogue of the tenant that a topic or a client ID belongs to.
func (s *Set) For(name string) *Catalogue { return s.Of(topic.TenantOf(name)) }

// Of returns the catalogue of a tenant.
func (s *Set) Of(tenant string) *Catalogue {
	if tenant == "" {
		return s.main
	}
	s.mu.RLock()
	c := s.byTenant[tenant]
	s.mu.RUnlock()
	if c != nil {
		return c
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byTenant[tenant] == nil {
		if len(s.byTenant) > maxTenants || topic.CheckTenant(tenant) != nil {
			return s.full
		}
		c = newCatalogue(s.main.store, tenant)
		c.configure(s.main.Settings(), s.main.currentAnalyzer())
		if m := s.main.embedding; m != nil {
			c.embedding = newEmbedding(m.Model, m.cache, m.wake)
		}
		s.byTenant[c.tenant] = c
	}
	return s.byTenant[tenant]
}

func (s *Set) all() []*Catalogue {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.byTenant))
}

// Configure puts new settings in force. Their limits hold for each catalogue.
func (s *Set) Configure(settings Settings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.Configure(settings)
	for _, c := range s.byTenant {
		c.configure(settings, s.main.currentAnalyzer())
	}
}

// Settings returns those in force.
func (s *Set) Settings() Settings { return s.main.Settings() }

// Analyze finds the words of a message or phrase.
func (s *Set) Analyze(words string, payload []byte) semantic.Text {
	return s.main.Analyze(words, payload)
}

// Embed is that of a Catalogue, for a text that is not to be matched with topics.
func (s *Set) Embed(text semantic.Text) semantic.Text {
	if s.main.embedding == nil {
		return text
	}
	return text.Embedded(s.main.embedding.cache.ofMessage)
}

// Recall is Embed for a caller that cannot wait. It adds the vector only if a recent Embed has made it.
func (s *Set) Recall(text semantic.Text) semantic.Text {
	if s.main.embedding == nil {
		return text
	}
	cache := s.main.embedding.cache
	return text.Embedded(func(passage string) *semantic.Vector { return cache.recall(cache.idOf(passage)) })
}

// PhrasesFor implements virtualtopic.PhraseMatcher.
func (s *Set) PhrasesFor(names []string) []string { return s.For(names[0]).PhrasesFor(names) }

// TopicsFor implements virtualtopic.PhraseMatcher.
func (s *Set) TopicsFor(tenant, phrase string) []string { return s.Of(tenant).TopicsFor(phrase) }

// Fit implements virtualtopic.PhraseMatcher.
func (s *Set) Fit(phrase string, names []string) float64 { return s.For(names[0]).Fit(phrase, names) }

// IsOpen is that of the topic's catalogue.
func (s *Set) IsOpen(names []string) bool { return s.For(names[0]).IsOpen(names) }

// PreviewDescribe is that of the topic's catalogue.
func (s *Set) PreviewDescribe(names []string, request DescribeRequest) (before, after *storage.Description, err error) {
	return s.For(names[0]).PreviewDescribe(names, request)
}

// SetDescription is that of the topic's catalogue.
func (s *Set) SetDescription(names []string, d *storage.Description, now time.Time) (View, storage.Ticket, error) {
	return s.For(names[0]).SetDescription(names, d, now)
}

// SetConfig is that of every catalogue.
func (s *Set) SetConfig(requests []DescribeRequest, namesOf func(string) []string) {
	for _, request := range requests {
		s.For(namesOf(request.Topic)[0])
	}
	for _, c := range s.all() {
		c.SetConfig(requests, namesOf)
	}
}

// ApplyForwards is that of every catalogue.
func (s *Set) ApplyForwards(filters []string, namesOf func(string) []string) (batches []func()) {
	if len(filters) == 0 {
		return nil
	}
	for _, c := range s.all() {
		batches = append(batches, c.ApplyForwards(filters, namesOf)...)
	}
	return batches
}

// Descriptions are those of every catalogue.
func (s *Set) Descriptions(filters []string) map[string]*storage.Description {
	all := map[string]*storage.Description{}
	for _, c := range s.all() {
		maps.Copy(all, c.Descriptions(filters))
	}
	return all
}

// Lookup is that of the topic's catalogue. It makes none for a tenant that has none.
func (s *Set) Lookup(name string) *View {
	c := s.main
	if tenant := topic.TenantOf(name); tenant != "" {
		s.mu.RLock()
		c = s.byTenant[tenant]
		s.mu.RUnlock()
	}
	if c == nil {
		return nil
	}
	return c.Lookup(name)
}

// List has the topics of every catalogue.
func (s *Set) List() (views []View) {
	for _, c := range s.all() {
		views = append(views, c.List()...)
	}
	return views
}

// Unrouted has the groups of every catalogue.
func (s *Set) Unrouted() (groups []Group) {
	for _, c := range s.all() {
		groups = append(groups, c.Unrouted()...)
	}
	return groups
}

// Len is the number of topics.
func (s *Set) Len() (count int) {
	for _, c := range s.all() {
		count += c.Len()
	}
	return count
}

// UseModel must be called before any query, and Embedding must then be run. With no model,
// it deletes the vectors that one has left.
func (s *Set) UseModel(m Model) error {
	if m.Embedder == nil {
		return m.Store.ReadVectors(func(id storage.VectorID, _ []byte) { m.Store.DeleteVector(id) })
	}
	cache, err := loadVectors(m.Embedder, m.Store, m.Stop)
	wake := make(chan struct{}, 1)
	for _, c := range s.all() {
		c.embedding = newEmbedding(m, cache, wake)
	}
	return err
}

// AttachVectors gives the topics their stored vectors now, where a phrase is in use, so that its subscribers miss
// nothing after a restart. Otherwise that can be left to Embedding, since a choice waits for it.
func (s *Set) AttachVectors() {
	for _, c := range s.all() {
		if c.embedding != nil && c.HasPhrases() {
			c.scanAll()
		}
	}
}

// Embedding works off the backlogs, a topic of each catalogue in turn, until the broker stops.
func (s *Set) Embedding() {
	m := s.main.embedding
	if m == nil {
		return
	}
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for _, c := range s.all() {
		c.scanAll()
	}
	swept := s.sweep(0)
	for !wait.IsClosed(m.Stop) {
		for _, c := range s.all() {
			if c.embedNext() {
				wait.Wake(m.wake)
			}
		}
		select {
		case <-m.wake:
		case <-ticker.C:
			swept = s.sweep(swept)
		case <-m.Stop:
		}
	}
}

// sweep deletes the vectors that nothing uses, if there have been changes since there were so many. It returns how many there are.
func (s *Set) sweep(since uint64) (changes uint64) {
	for _, c := range s.all() {
		c.mu.RLock()
		changes += c.embedding.changes
		c.mu.RUnlock()
	}
	if changes != since {
		s.main.embedding.cache.sweep(func() map[*semantic.Vector]bool {
			used := map[*semantic.Vector]bool{}
			for _, c := range s.all() {
				maps.Copy(used, c.usedVectors())
			}
			return used
		})
	}
	return changes
}
