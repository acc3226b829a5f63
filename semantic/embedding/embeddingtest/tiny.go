package embeddingtest

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

// Tiny returns the files of a model that loads at once. Its weights are random, so its vectors mean nothing.
func Tiny(seed uint64) fstest.MapFS {
	return fstest.MapFS{
		"config.json": {Data: []byte(`{"model_type":"bert","hidden_act":"gelu","hidden_size":16,"intermediate_size":16,"num_attention_heads":1,
			"num_hidden_layers":1,"max_position_embeddings":16,"type_vocab_size":16,"vocab_size":16,"layer_norm_eps":1e-12}`)},
		"modules.json":          {Data: []byte(`[{"type":"sentence_transformers.models.Transformer"},{"type":"sentence_transformers.models.Pooling"}]`)},
		"1_Pooling/config.json": {Data: []byte(`{"pooling_mode_mean_tokens":true,"pooling_mode_cls_token":false}`)},
		"tokenizer.json": {Data: []byte(`{"normalizer":{"type":"BertNormalizer","lowercase":true},"pre_tokenizer":{"type":"BertPreTokenizer"},
			"added_tokens":[{"content":"[CLS]","special":true},{"content":"[SEP]","special":true}],
			"post_processor":{"single":[{"SpecialToken":{"id":"[CLS]"}},{},{"SpecialToken":{"id":"[SEP]"}}],"special_tokens":{"[CLS]":{"ids":[1]},"[SEP]":{"ids":[2]}}},
			"model":{"type":"WordPiece","unk_token":"[UNK]","continuing_subword_prefix":"##","vocab":{"[UNK]":0,"[CLS]":1,"[SEP]":2,"door":3,"##s":4,"water":5}}}`)},
		"model.safetensors": {Data: tinyWeights(rand.New(rand.NewPCG(seed, 0)))},
	}
}

func tinyWeights(random *rand.Rand) []byte {
	var entries []string
	var data []byte
	add := func(name, shape string, count int) {
		entries = append(entries, fmt.Sprintf(`%q:{"dtype":"F32","shape":%s,"data_offsets":[%d,%d]}`, name, shape, len(data), len(data)+4*count))
		for range count {
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(random.Float32()-0.5))
		}
	}
	const layer = "encoder.layer.0."
	for _, name := range []string{"word", "position", "token_type"} {
		add("embeddings."+name+"_embeddings.weight", "[16,16]", 256)
	}
	for _, name := range []string{"embeddings", layer + "attention.output", layer + "output"} {
		add(name+".LayerNorm.weight", "[16]", 16)
		add(name+".LayerNorm.bias", "[16]", 16)
	}
	for name := range strings.FieldsSeq("attention.self.query attention.self.key attention.self.value attention.output.dense intermediate.dense output.dense") {
		add(layer+name+".weight", "[16,16]", 256)
		add(layer+name+".bias", "[16]", 16)
	}
	header := "{" + strings.Join(entries, ",") + "}"
	return append(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), data...)
}

// Write puts the files of a model into a new folder, and returns that.
func Write(t testing.TB, files fstest.MapFS) string {
	t.Helper()
	folder := t.TempDir()
	if err := os.CopyFS(folder, files); err != nil {
		t.Fatal(err)
	}
	return folder
}
