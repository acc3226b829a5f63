package catalogue

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/vtmq/vtmq/semantic"
	"github.com/vtmq/vtmq/storage"
)

// recentVectors is how many passages of messages are remembered at least. At most twice as many are.
const recentVectors = 4096

// A VectorStore keeps the vectors of topics and phrases across restarts.
type VectorStore interface {
	storage.Vectors
	Full() error
}

// A vectorCache runs the model for the passages that it has not seen. It is safe for concurrent use, and holds
// no lock while the model runs.
type vectorCache struct {
	encoder *semantic.Encoder
	modelID string
	store   VectorStore
	stop    <-chan struct{}
	// running has an element for each inference under way. Those who wait are served in the order they came,
	// and half of the cores are left for everything else.
	running chan struct{}

	mu sync.RWMutex
	// stored has the vectors of topics and phrases, and the others those of messages. When recent is full, it replaces older.
	stored, recent, older map[storage.VectorID]*semantic.Vector
}

func loadVectors(model semantic.Embedder, store VectorStore, stop <-chan struct{}) (*vectorCache, error) {
	encoder := semantic.NewEncoder(model)
	v := &vectorCache{
		encoder: encoder, modelID: encoder.ID(), store: store, stop: stop, running: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		stored: map[storage.VectorID]*semantic.Vector{}, recent: map[storage.VectorID]*semantic.Vector{},
	}
	// One that cannot be parsed is nil, and so is made again or deleted.
	return v, store.ReadVectors(func(id storage.VectorID, data []byte) { v.stored[id] = semantic.ParseVector(data) })
}

func (v *vectorCache) idOf(passage string) storage.VectorID {
	sum := sha256.Sum256([]byte(v.modelID + "\x00" + passage))
	return storage.VectorID(sum[:])
}

// onlyStored returns a source that never runs the model, and sets missed if it would have had to.
func (v *vectorCache) onlyStored(missed *bool) semantic.VectorSource {
	return func(passage string) *semantic.Vector {
		id := v.idOf(passage)
		v.mu.RLock()
		defer v.mu.RUnlock()
		*missed = *missed || v.stored[id] == nil
		return v.stored[id]
	}
}

// recall returns a vector from any of the maps, and keeps a message's from being forgotten.
func (v *vectorCache) recall(id storage.VectorID) *semantic.Vector {
	v.mu.RLock()
	current, old := cmp.Or(v.stored[id], v.recent[id]), v.older[id]
	v.mu.RUnlock()
	if current == nil && old != nil {
		v.remember(id, old)
	}
	return cmp.Or(current, old)
}

func (v *vectorCache) remember(id storage.VectorID, vector *semantic.Vector) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.recent) >= recentVectors {
		v.older, v.recent = v.recent, map[storage.VectorID]*semantic.Vector{}
	}
	v.recent[id] = vector
}

// ofMessage is a semantic.VectorSource. It returns nil once the broker is stopping.
func (v *vectorCache) ofMessage(passage string) *semantic.Vector {
	id := v.idOf(passage)
	if vector := v.recall(id); vector != nil {
		return vector
	}
	select {
	case v.running <- struct{}{}:
		defer func() { <-v.running }()
	case <-v.stop:
		return nil
	}
	vector := v.recall(id) // somebody ahead may have had the same passage
	if vector == nil {
		if vector = v.encoder.Encode(passage); vector != nil {
			v.remember(id, vector)
		}
	}
	return vector
}

// storing returns a source whose vectors are stored and counted. It has none for a new passage once the count is at limit.
func (v *vectorCache) storing(count *atomic.Int64, limit int) semantic.VectorSource {
	return func(passage string) *semantic.Vector {
		id := v.idOf(passage)
		v.mu.RLock()
		vector, isFull := v.stored[id], count.Load() >= int64(limit)
		v.mu.RUnlock()
		if vector != nil || isFull {
			return vector
		}
		if vector = v.ofMessage(passage); vector == nil {
			return nil
		}
		hasRoom := v.store.Full() == nil // without, the vector is made again after a restart
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.stored[id] == nil {
			count.Add(1)
			if v.stored[id] = vector; hasRoom {
				v.store.SaveVector(id, vector.Bytes())
			}
		}
		return v.stored[id]
	}
}

// sweep deletes the stored vectors that are not in use, those of another model among them.
func (v *vectorCache) sweep(inUse func() map[*semantic.Vector]bool) {
	v.mu.RLock()
	before := maps.Clone(v.stored) // a vector that comes later may not have reached its topic yet
	v.mu.RUnlock()
	used := inUse()
	for id, vector := range before {
		if vector == nil || !used[vector] {
			v.mu.Lock()
			delete(v.stored, id)
			v.store.DeleteVector(id)
			v.mu.Unlock()
		}
	}
}
