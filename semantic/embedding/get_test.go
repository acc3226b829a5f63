package embedding_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/vtmq/vtmq/semantic/embedding"
	"github.com/vtmq/vtmq/semantic/embedding/embeddingtest"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

// A mockHub serves the default model on loopback. It notes the requests for the weights, which a test may answer itself.
type mockHub struct {
	*httptest.Server
	home string

	mu      sync.Mutex
	normal  http.Handler
	weights http.HandlerFunc
	ranges  []string
	tokens  map[string]bool
}

// startHub also gives the test an empty home, and no HF_* variable of the developer's.
func startHub(t *testing.T) *mockHub {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "HF_") || name == "HUGGINGFACE_HUB_CACHE" || name == "XDG_CACHE_HOME" {
			t.Setenv(name, "")
		}
	}
	h := &mockHub{home: t.TempDir(), tokens: map[string]bool{}}
	h.serve(embeddingtest.Tiny(1), nil)
	h.Server = httptest.NewServer(h)
	t.Cleanup(h.Close)
	t.Setenv("HOME", h.home)
	t.Setenv("HF_ENDPOINT", h.URL)
	return h
}

func (h *mockHub) serve(files fstest.MapFS, weights http.HandlerFunc) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.normal, h.weights, h.ranges = embeddingtest.Hub(embedding.DefaultModel, files), weights, nil
}

func (h *mockHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	handler := h.normal
	h.tokens[r.Header.Get("Authorization")] = true
	if path.Base(r.URL.Path) == weights {
		if h.ranges = append(h.ranges, cmp.Or(r.Header.Get("Range"), "all")); h.weights != nil {
			handler = h.weights
		}
	}
	h.mu.Unlock()
	handler.ServeHTTP(w, r)
}

func (h *mockHub) wantRanges(t *testing.T, want string) {
	t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	st.Equal(t, "requests for the weights", strings.Join(h.ranges, " "), want)
}

func get(t *testing.T, name, folder string) error {
	_, err := embedding.Get(t.Context(), name, folder, func(string, int64, int64) {})
	return err
}

func wantNoModel(t *testing.T, name string) {
	t.Helper()
	if model, err := embedding.Open(name); model != nil || err != nil {
		t.Fatalf("open %q: got a model, or the error %v", name, err)
	}
}

// firstBytes sends the start of some weights, and then nothing.
func firstBytes(seed uint64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") == "" {
			_, _ = w.Write(embeddingtest.Tiny(seed)[weights].Data[:5000])
			w.(http.Flusher).Flush()
		}
		<-r.Context().Done()
	}
}

// interrupt ends a download as soon as it has those first bytes.
func interrupt(t *testing.T, folder string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := embedding.Get(ctx, "", folder, func(file string, done, _ int64) {
		if file == weights && done == 5000 {
			cancel()
		}
	})
	wantError(t, err, "stopped after 5000 of")
}

func TestTheDefaultModelIsUsedOnceItIsFetched(t *testing.T) {
	h := startHub(t)
	wantNoModel(t, "")
	_, err := embedding.Open(embedding.DefaultModel)
	wantError(t, err, "'vtmq model get "+embedding.DefaultModel+"' fetches it", h.home)

	st.Must(t, get(t, "", ""))
	st.Must(t, get(t, "", ""))
	h.wantRanges(t, "all")
	h.Close()
	id := mustOpen(t, "").ID()
	st.Equal(t, "the ID under the short name", mustOpen(t, path.Base(embedding.DefaultModel)).ID(), id)
	wantNoModel(t, embedding.Off)
	wantError(t, get(t, "", ""), "cannot reach "+h.Listener.Addr().String())
	st.Equal(t, "the ID after a failed get", mustOpen(t, "").ID(), id)
}

func TestTheCacheIsWhereHuggingFacesClientsHaveIt(t *testing.T) {
	h := startHub(t)
	// Each variable outranks those before it.
	for _, step := range [][3]string{{"HF_HOME", "", ".cache/huggingface/hub"}, {"XDG_CACHE_HOME", "~/x", "x/huggingface/hub"}, {"HF_HOME", "~/h", "h/hub"}, {"HF_HUB_CACHE", h.home + "/c", "c"}} {
		t.Setenv(step[0], step[1])
		wantNoModel(t, "")
		st.Must(t, get(t, "", ""))
		cached := filepath.Join(h.home, step[2], "models--sentence-transformers--"+path.Base(embedding.DefaultModel))
		commit, err := os.ReadFile(filepath.Join(cached, "refs", "main"))
		st.Must(t, err)
		st.Equal(t, step[0], mustOpen(t, "").Folder(), filepath.Join(cached, "snapshots", string(commit)))
	}
}

func TestAFolderCanBeCopiedAndRepairedButNotOverwritten(t *testing.T) {
	h, folder, copied := startHub(t), filepath.Join(t.TempDir(), "new", "model"), t.TempDir()
	st.Must(t, get(t, "", folder))
	wantNoModel(t, "")
	st.Must(t, os.CopyFS(copied, os.DirFS(folder)))
	id := mustOpen(t, folder).ID()
	st.Equal(t, "the copy's ID", mustOpen(t, copied).ID(), id)

	st.Must(t, os.WriteFile(filepath.Join(copied, weights), embeddingtest.Tiny(2)[weights].Data, 0o600))
	_, err := embedding.Open(copied)
	wantError(t, err, weights+" is damaged")
	st.Must(t, get(t, "", copied))
	st.Equal(t, "the ID after the repair", mustOpen(t, copied).ID(), id)
	h.wantRanges(t, "all all")
	st.Must(t, os.WriteFile(filepath.Join(copied, "vtmq-model.json"), []byte("{"), 0o600))
	st.Must(t, get(t, "", copied))
	st.Equal(t, "the ID after a repair of the manifest", mustOpen(t, copied).ID(), id)

	wantError(t, get(t, "other/model", folder), "name an empty folder")
	wantError(t, get(t, "", embeddingtest.Write(t, fstest.MapFS{"config.json": {}})), "name an empty folder")
}

func TestAnInterruptedDownloadGoesOn(t *testing.T) {
	for want, c := range map[string]struct {
		part    uint64
		weights http.HandlerFunc
	}{
		"bytes=5000-":     {part: 1},
		"bytes=5000- all": {part: 2}, // the part is of another commit
		"bytes=5000- ": {1, func(w http.ResponseWriter, _ *http.Request) { // the server ignores ranges
			_, _ = w.Write(embeddingtest.Tiny(1)[weights].Data)
		}},
	} {
		t.Run(want, func(t *testing.T) {
			h := startHub(t)
			h.serve(embeddingtest.Tiny(1), firstBytes(c.part))
			interrupt(t, "")
			wantNoModel(t, "")
			h.serve(embeddingtest.Tiny(1), c.weights)
			st.Must(t, get(t, "", ""))
			h.wantRanges(t, strings.TrimSpace(want))
			mustOpen(t, "")
		})
	}
}

func TestTheOldModelWorksUntilTheNewOneIsWhole(t *testing.T) {
	for _, folder := range []string{"", t.TempDir()} {
		h := startHub(t)
		st.Must(t, get(t, "", folder))
		running := mustOpen(t, folder)
		vector := running.Embed("door")
		h.serve(embeddingtest.Tiny(2), firstBytes(2))
		interrupt(t, folder)
		st.Equal(t, "the ID meanwhile", mustOpen(t, folder).ID(), running.ID())
		h.serve(embeddingtest.Tiny(2), nil)
		if st.Must(t, get(t, "", folder)); mustOpen(t, folder).ID() == running.ID() {
			t.Error("other weights have the same ID")
		}
		st.Equal(t, "the running model's vector", running.Embed("door"), vector)
	}
}

func TestASilentServerIsAskedForTheRestAndThenGivenUp(t *testing.T) {
	h := startHub(t)
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "2")
	h.serve(embeddingtest.Tiny(1), firstBytes(1))
	wantError(t, get(t, "", ""), "nothing came for 2s")
	h.wantRanges(t, "all bytes=5000-")
}

func TestAGetThatFailsSaysWhyAndLeavesNoModel(t *testing.T) {
	h := startHub(t)
	wantError(t, get(t, "nobody/nothing", ""), "nobody/nothing", "HTTP 404")
	for _, name := range []string{"../x", "a/../../x", "a/b/c", "/etc", "a/..", `a\..\b`, "a--b/c", "a/b?x", "a/b\n", "a/%2e%2e"} {
		wantError(t, get(t, name, ""), "is not the name of a model")
	}
	if made, _ := os.ReadDir(h.home); len(made) > 0 {
		t.Errorf("those left %v", made)
	}

	h.serve(edited("config.json", "bert", "mpnet"), nil)
	wantError(t, get(t, "", ""), `"mpnet"`)
	h.wantRanges(t, "")

	files := embeddingtest.Tiny(1)
	h.serve(files, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(embeddingtest.Tiny(2)[weights].Data) })
	wantError(t, get(t, "", ""), weights, "checksum")
	h.wantRanges(t, "all")

	h.serve(files, nil)
	files["modules.json"].Data[0] = ' '
	wantError(t, get(t, "", t.TempDir()), "modules.json", "checksum")

	delete(files, weights)
	h.serve(files, nil)
	wantError(t, get(t, "", ""), "it has no "+weights)

	t.Setenv("HF_HUB_OFFLINE", "1")
	wantError(t, get(t, "", ""), "HF_HUB_OFFLINE")
	wantNoModel(t, "")
}

func TestTheTokenGoesOnlyToTheHub(t *testing.T) {
	storage, h := startHub(t), startHub(t)
	h.serve(embeddingtest.Tiny(1), func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, storage.URL+r.URL.Path+"?signature=secret", http.StatusFound)
	})
	t.Setenv("HF_HOME", embeddingtest.Write(t, fstest.MapFS{"token": {Data: []byte("saved\n")}}))
	st.Must(t, get(t, "", t.TempDir()))
	t.Setenv("HF_TOKEN", "secret")
	st.Must(t, get(t, "", t.TempDir()))
	storage.Close()
	failures := fmt.Sprint(get(t, "", ""), get(t, "nobody/nothing", ""))
	t.Setenv("HF_TOKEN", "secret\nbroken")
	if failures += fmt.Sprint(get(t, "", "")); strings.Contains(failures, "secret") || strings.Count(failures, "get ") != 3 {
		t.Errorf("the errors are %s", failures)
	}
	h.Close()
	st.Equal(t, "what the hub got", h.tokens, map[string]bool{"Bearer saved": true, "Bearer secret": true})
	st.Equal(t, "what the other server got", storage.tokens, map[string]bool{"": true})
}
