package integration

import (
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	h "github.com/vtmq/vtmq/integration/harness"
	"github.com/vtmq/vtmq/semantic/embedding"
	"github.com/vtmq/vtmq/semantic/embedding/embeddingtest"
)

// fetchTinyModel runs vtmq model get in a broker's folder, against a hub that has a tiny model under the default name.
func fetchTinyModel(t *testing.T, b *h.Broker, args ...string) string {
	t.Helper()
	hub := httptest.NewServer(embeddingtest.Hub(embedding.DefaultModel, embeddingtest.Tiny(1)))
	defer hub.Close()
	result := h.Run(t, h.Command{Dir: b.Dir, Args: append([]string{"model", "get"}, args...), Env: append([]string{
		"HF_ENDPOINT=" + hub.URL, "HF_HUB_OFFLINE=", "HF_HUB_DISABLE_IMPLICIT_TOKEN=1",
	}, b.Options.Env...)})
	wantExit(t, result, 0)
	return result.Stderr + result.Stdout
}

func wantMatcher(t *testing.T, b *h.Broker, parts ...string) {
	t.Helper()
	for _, command := range [][]string{{"status"}, {"find", "water"}, {"describe", "alerts/leak", "--open"}} {
		h.Contains(t, "vtmq "+command[0], b.MustCLI(command...), append(parts, "matcher")...)
	}
}

func TestTheBrokerSaysHowToGetAModelAndThenUsesIt(t *testing.T) {
	t.Parallel()
	b := h.Start(t, h.Options{Config: "semantic: {}\n", Env: []string{"HF_HUB_CACHE=" + t.TempDir()}})
	wantMatcher(t, b, "words alone", "vtmq model get")
	h.Contains(t, "vtmq model get", fetchTinyModel(t, b), "fetching model.safetensors", "checksums are right", "next start")
	b.Restart()
	wantMatcher(t, b, "words and the model "+embedding.DefaultModel+"@")

	b.WriteFile("config.yaml", "semantic: {model: off}\n")
	mustReload(b)
	b.WaitLog("only after a restart", "semantic.model")
	h.Contains(t, "vtmq status", b.MustCLI("status"), embedding.DefaultModel)
	b.Restart()
	wantMatcher(t, b, "semantic.model is off")
}

func TestAModelThatIsMissingOrDamagedStopsTheStart(t *testing.T) {
	t.Parallel()
	b := h.Prepare(t, h.Options{Config: "semantic: {model: models/mine}\n"})
	wantRefused := func(parts ...string) {
		t.Helper()
		if b.TryStart() || b.Wait() != 1 {
			t.Fatal("the broker did not fail")
		}
		h.Contains(t, "the log", b.Log(), append(parts, "semantic.model", "vtmq model get")...)
	}
	wantRefused("models/mine is neither a folder nor a model")

	h.Contains(t, "vtmq model get", fetchTinyModel(t, b, "--to", "models/mine"), "set semantic.model to")
	// A relative folder is taken from the config file, wherever vtmq runs.
	wantExit(t, h.Run(t, h.Command{Args: []string{"check", b.Path("config.yaml")}}), 0)
	if err := os.Truncate(b.Path("models/mine/model.safetensors"), 4000); err != nil {
		t.Fatal(err)
	}
	wantRefused("model.safetensors is damaged")
}

func TestAClusterNodeWithAnotherModelSaysSo(t *testing.T) {
	t.Parallel()
	c := prepareTestCluster(t, h.Options{})
	for i, node := range c.nodes {
		if err := os.CopyFS(node.Path("model"), embeddingtest.Tiny(uint64(i/2))); err != nil {
			t.Fatal(err)
		}
		c.configure(i, "semantic: {model: model}\n", "")
	}
	c.startAll()
	c.nodes[2].WaitLogCount(2, "a node has another model", "own_model=model@")
	c.nodes[0].WaitLog("a node has another model", "node=n2")
	h.Equal(t, "warnings about the node with the same model", len(c.nodes[0].LogLines("another model", "node=n1")), 0)
	for _, command := range []string{"status", "cluster"} {
		h.Eventually(t, "a warning from vtmq "+command, func() bool {
			return strings.Contains(c.nodes[0].CLI(command).Stdout, " n2 has model@")
		})
	}
}
