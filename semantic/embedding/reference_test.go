package embedding_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/vtmq/vtmq/semantic/embedding"
	"github.com/vtmq/vtmq/semantic/embedding/embeddingtest"
)

// The cases come from testdata/reference.py. They run at once, so they also show that texts do not disturb each other.
func TestTokensAndVectorsAreThoseOfSentenceTransformers(t *testing.T) {
	t.Parallel()
	lines, err := os.ReadFile("testdata/reference.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(lines) {
		var want struct {
			Model, Text string
			Tokens      []int32
			Sample      []byte
		}
		if err := json.Unmarshal(line, &want); err != nil {
			t.Fatal(err)
		}
		t.Run(fmt.Sprintf("%s/%.20s", path.Base(want.Model), want.Text), func(t *testing.T) {
			t.Parallel()
			model := embeddingtest.Open(t, want.Model)
			if got := model.Tokens(want.Text); !slices.Equal(got, want.Tokens) {
				t.Fatalf("the tokens are\n%v, want\n%v", got, want.Tokens)
			}
			vector := model.Embed(want.Text)
			for i := 0; i < model.Dimensions(); i += 8 {
				value := math.Float32frombits(binary.LittleEndian.Uint32(want.Sample[i/8*4:]))
				if !(math.Abs(float64(vector[i]-value)) < 1e-5) {
					t.Fatalf("value %d is %v, want %v", i, vector[i], value)
				}
			}
		})
	}
}

func BenchmarkEmbed(b *testing.B) {
	const short = "There is water all over the floor of the basement near the boiler"
	for _, name := range []string{embedding.DefaultModel, "all-MiniLM-L6-v2"} {
		for _, text := range []string{"kitchen temperature", short, strings.Repeat(short+". ", 20)} {
			b.Run(fmt.Sprintf("%s/%d bytes", path.Base(name), len(text)), func(b *testing.B) {
				model := embeddingtest.Open(b, "sentence-transformers/"+path.Base(name))
				for b.Loop() {
					model.Embed(text)
				}
				b.ReportMetric(float64(len(model.Tokens(text))), "tokens")
			})
		}
	}
}
