// Package embeddingtest gives tests a real model, a tiny one, and a stand-in for Hugging Face.
package embeddingtest

import (
	"errors"
	"io/fs"
	"sync"
	"testing"

	"github.com/vtmq/vtmq/semantic/embedding"
	"github.com/vtmq/vtmq/semantic/embedding/hub"
)

// Folder returns where a model was fetched to. It skips the test if it was not, or under -short.
func Folder(t testing.TB, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a model, which -short leaves out")
	}
	cached, err := hub.Cache(name)
	if err != nil {
		t.Skip(err)
	}
	folder, err := cached.Current()
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("needs `vtmq model get %s`", name)
	} else if err != nil {
		t.Fatal(err)
	}
	return folder
}

var (
	mu     sync.Mutex
	loaded = map[string]*embedding.Model{}
)

// Open returns a model that all tests of the program share. It skips as Folder does.
func Open(t testing.TB, name string) *embedding.Model {
	t.Helper()
	Folder(t, name)
	mu.Lock()
	defer mu.Unlock()
	if loaded[name] == nil {
		model, err := embedding.Open(name)
		if err != nil {
			t.Fatal(err)
		}
		loaded[name] = model
	}
	return loaded[name]
}
