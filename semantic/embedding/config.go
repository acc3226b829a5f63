package embedding

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"

	"github.com/vtmq/vtmq/semantic/embedding/matrix"
)

// The files of a model, as sentence-transformers saves them.
const (
	configFile    = "config.json"
	modulesFile   = "modules.json"
	poolingFile   = "1_Pooling/config.json"
	tokenizerFile = "tokenizer.json"
	weightsFile   = "model.safetensors"
)

// maxSize bounds each size of a model but its vocabulary. The greatest of BERT-large is 4,096.
const maxSize = 1 << 13

// config is the shape of a BERT encoder, and how its output becomes one vector.
type config struct {
	Type         string  `json:"model_type"`
	Activation   string  `json:"hidden_act"`
	PositionType string  `json:"position_embedding_type"`
	Width        int     `json:"hidden_size"`
	InnerWidth   int     `json:"intermediate_size"`
	Heads        int     `json:"num_attention_heads"`
	Layers       int     `json:"num_hidden_layers"`
	Positions    int     `json:"max_position_embeddings"`
	TokenTypes   int     `json:"type_vocab_size"`
	Vocabulary   int32   `json:"vocab_size"`
	Epsilon      float64 `json:"layer_norm_eps"`

	PoolMean  bool `json:"pooling_mode_mean_tokens"`
	PoolFirst bool `json:"pooling_mode_cls_token"`
}

// readConfig reads the small files of a model, and refuses one that this package would run wrongly.
func readConfig(folder fs.FS) (config, error) {
	c := config{PositionType: "absolute"}
	if err := readJSON(folder, configFile, &c); err != nil {
		return c, err
	}
	if c.Type != "bert" {
		return c, fmt.Errorf(`it is a model of type %q, and only "bert" is supported`, c.Type)
	}
	if c.Activation != "gelu" || c.PositionType != "absolute" {
		return c, fmt.Errorf(`it has %q and %q positions, and only "gelu" and "absolute" are supported`, c.Activation, c.PositionType)
	}
	sizes := []int{c.Width, c.InnerWidth, c.Heads, c.Layers, c.Positions - 1, c.TokenTypes}
	if slices.Min(sizes) < 1 || slices.Max(sizes) > maxSize || c.Vocabulary < 1 || c.Epsilon <= 0 ||
		c.Width%(c.Heads*matrix.TileColumns) != 0 || c.InnerWidth%matrix.TileColumns != 0 {
		return c, fmt.Errorf("%s has sizes that are not supported", configFile)
	}
	var modules []struct{ Type string }
	if err := errors.Join(readJSON(folder, modulesFile, &modules), readJSON(folder, poolingFile, &c)); err != nil {
		return c, err
	}
	for _, module := range modules {
		if kind := path.Ext(module.Type); kind != ".Transformer" && kind != ".Pooling" && kind != ".Normalize" {
			return c, fmt.Errorf("the module %q is not supported", module.Type)
		}
	}
	if c.PoolMean == c.PoolFirst {
		return c, errors.New("only pooling by the mean or by the first token is supported")
	}
	return c, nil
}

func readJSON[T any](folder fs.FS, name string, into *T) error {
	data, err := readFile(folder, name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s is damaged: %w", name, err)
	}
	return nil
}

// maxFileBytes bounds each file but the weights. The tokenizer of XLM-R has 17 MB at most.
const maxFileBytes = 64 << 20

func readFile(folder fs.FS, name string) ([]byte, error) {
	if info, err := fs.Stat(folder, name); err == nil && info.Size() > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxFileBytes>>20)
	}
	data, err := fs.ReadFile(folder, name)
	// An editor may have added a byte order mark.
	return bytes.TrimPrefix(data, []byte("\uFEFF")), err
}

var e5Family = regexp.MustCompile(`(?i)(^|[/-])e5-`)

// prefixFor returns what a model expects before each text. The E5 models say so only in their documentation.
func prefixFor(name string) string {
	if e5Family.MatchString(name) {
		return "query: "
	}
	return ""
}
