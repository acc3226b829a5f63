package embedding_test

import (
	"bytes"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/vtmq/vtmq/semantic/embedding"
	"github.com/vtmq/vtmq/semantic/embedding/embeddingtest"
	st "github.com/vtmq/vtmq/storage/storagetest"
)

const weights = "model.safetensors"

func mustOpen(t *testing.T, nameOrFolder string) *embedding.Model {
	t.Helper()
	model, err := embedding.Open(nameOrFolder)
	if model == nil {
		t.Fatalf("open %q: no model, and the error %v", nameOrFolder, err)
	}
	return model
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("the error is %v, want one with %q", err, part)
		}
	}
}

// edited is a tiny model with a text replaced in one file.
func edited(file, old, replacement string) fstest.MapFS {
	files := embeddingtest.Tiny(1)
	files[file].Data = bytes.ReplaceAll(files[file].Data, []byte(old), []byte(replacement))
	return files
}

func checkUnitLength(t *testing.T, vector []float32) {
	t.Helper()
	var squares float64
	for _, v := range vector {
		squares += float64(v * v)
	}
	if !(math.Abs(squares-1) < 1e-4) {
		t.Fatalf("the square of the length is %v", squares)
	}
}

func TestAModelThatCannotBeRunIsRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	missing, cut, infinite := embeddingtest.Tiny(1), embeddingtest.Tiny(1), embeddingtest.Tiny(1)
	delete(missing, "tokenizer.json")
	size := len(cut[weights].Data)
	cut[weights].Data = cut[weights].Data[:size-1]
	copy(infinite[weights].Data[size-4:], "\xff\xff\xff\xff")
	for cause, files := range map[string]fstest.MapFS{
		"tokenizer.json is missing": missing,
		"cut short":                 cut,
		"not a number":              infinite,
		"its header is damaged":     edited(weights, `"shape"`, `"shape `),
		"only F32":                  edited(weights, "F32", "F16"),
		"lacks the tensor":          edited(weights, "query", "qwery"),
		"calls for [32 16]":         edited("config.json", `"intermediate_size":16`, `"intermediate_size":32`),
		"smaller than config.json":  edited("config.json", `"num_hidden_layers":1`, `"num_hidden_layers":8000`),
		"sizes that are not":        edited("config.json", `"num_attention_heads":1`, `"num_attention_heads":0`),
		`type "mpnet"`:              edited("config.json", "bert", "mpnet"),
		"config.json is damaged":    edited("config.json", "}", ""),
		"has 6 tokens":              edited("config.json", `"vocab_size":16`, `"vocab_size":5`),
		"models.Dense":              edited("modules.json", "Pooling", "Dense"),
		"only pooling by":           edited("1_Pooling/config.json", "true", "false"),
		`"BPE" is not supported`:    edited("tokenizer.json", "WordPiece", "BPE"),
	} {
		t.Run(cause, func(t *testing.T) {
			folder := embeddingtest.Write(t, files)
			_, err := embedding.Open(folder)
			wantError(t, err, cause, folder, "vtmq model get")
		})
	}
}

func TestPoolingByTheFirstTokenGivesAnotherVector(t *testing.T) {
	t.Parallel()
	first := embeddingtest.Tiny(1)
	first["1_Pooling/config.json"].Data = []byte("\uFEFF{\r\n\"pooling_mode_cls_token\": true}\r\n")
	got := mustOpen(t, embeddingtest.Write(t, first)).Embed("doors")
	if checkUnitLength(t, got); slices.Equal(got, mustOpen(t, embeddingtest.Write(t, embeddingtest.Tiny(1))).Embed("doors")) {
		t.Error("it is the mean")
	}
}

func TestOnlyTheStartOfALongTextCounts(t *testing.T) {
	t.Parallel()
	model := mustOpen(t, embeddingtest.Write(t, embeddingtest.Tiny(1)))
	long := model.Embed(strings.Repeat("water ", 1<<20))
	checkUnitLength(t, long)
	st.Equal(t, "the vector", long, model.Embed(strings.Repeat("water ", 14)+"door"))
}

func TestAModelWhoseFileIsOverwrittenGivesNoVectorAndSaysSoOnce(t *testing.T) {
	t.Parallel()
	folder := embeddingtest.Write(t, embeddingtest.Tiny(1))
	model := mustOpen(t, folder)
	var log strings.Builder
	model.Logger = slog.New(slog.NewTextHandler(&log, nil))
	st.Must(t, os.WriteFile(filepath.Join(folder, weights), append(embeddingtest.Tiny(2)[weights].Data, 0), 0o600))
	if model.Embed("door") != nil || model.Embed("water") != nil || !model.HasFailed() || strings.Count(log.String(), "the file has changed") != 1 {
		t.Errorf("it gave a vector, or logged %q", &log)
	}
}

func TestAFileThatHuggingFacesClientsCachedIsCheckedAgainstItsName(t *testing.T) {
	t.Parallel()
	folder := embeddingtest.Write(t, embeddingtest.Tiny(1))
	blob := filepath.Join(t.TempDir(), strings.Repeat("0a", 32))
	st.Must(t, os.Rename(filepath.Join(folder, weights), blob))
	st.Must(t, os.Symlink(blob, filepath.Join(folder, weights)))
	_, err := embedding.Open(folder)
	wantError(t, err, weights+" is damaged", filepath.Base(blob))
}

func FuzzOpen(f *testing.F) {
	tiny := embeddingtest.Tiny(1)
	f.Add(tiny["config.json"].Data, tiny[weights].Data, "Doors, water")
	f.Fuzz(func(t *testing.T, config, tensors []byte, text string) {
		files := embeddingtest.Tiny(1)
		files["config.json"].Data, files[weights].Data = config, tensors
		if model, err := embedding.Open(embeddingtest.Write(t, files)); err == nil {
			if vector := model.Embed(text); vector != nil {
				checkUnitLength(t, vector)
			}
		}
	})
}
