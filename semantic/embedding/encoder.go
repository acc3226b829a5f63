package embedding

import (
	"fmt"
	"io"
	"runtime"
	"sync"
	"unsafe"

	"github.com/edsrzf/mmap-go"

	"github.com/vtmq/vtmq/semantic/embedding/matrix"
)

// An encoder is BERT: it turns tokens into a vector for each, and those into one.
type encoder struct {
	config
	// words is the table of token vectors. It is most of a multilingual model and a text needs few of its rows,
	// so it stays in the file.
	words      io.ReaderAt
	positions  matrix.Matrix // with the vector of the first token type added
	inputNorm  layerNorm
	layers     []layer
	workspaces sync.Pool
}

type layer struct {
	query, key, value, attended linear
	expand, contract            linear
	attentionNorm, outputNorm   layerNorm
}

type linear struct {
	weights matrix.Panels
	bias    []float32
}

func (l *linear) apply(out, in matrix.Matrix, tokens int) {
	matrix.Multiply(out, in, l.weights, l.bias, tokens)
}

func newEncoder(c config, w *weights) (*encoder, error) {
	size := int64(c.Layers) * int64(c.Width) * int64(4*c.Width+2*c.InnerWidth) * floatSize
	if size > w.data.Size() || size != int64(int(size)) {
		return nil, fmt.Errorf("it is cut short, or smaller than %s calls for", configFile)
	}
	// The layers are kept outside Go's heap. Inside it, they would let as much garbage again build up between collections.
	region, err := mmap.MapRegion(nil, int(size), mmap.COPY, mmap.ANON, 0)
	if err != nil {
		return nil, fmt.Errorf("find memory for the layers: %w", err)
	}
	e := &encoder{config: c}
	runtime.AddCleanup(e, func(region mmap.MMap) { _ = region.Unmap() }, region)
	e.workspaces.New = func() any { return newWorkspace(c) }

	room := unsafe.Slice((*float32)(unsafe.Pointer(&region[0])), size/floatSize)
	var values []float32
	readLinear := func(name string, outputs, inputs int) (l linear) {
		if values = w.read(values, name+".weight", outputs, inputs); values != nil {
			l.weights, room = matrix.Pack(room, matrix.Matrix{Data: values, Stride: inputs}), room[len(values):]
		}
		l.bias = w.read(nil, name+".bias", outputs)
		return l
	}
	readNorm := func(name string) layerNorm {
		return layerNorm{w.read(nil, name+".LayerNorm.weight", c.Width), w.read(nil, name+".LayerNorm.bias", c.Width), c.Epsilon}
	}
	for i := range c.Layers {
		in := fmt.Sprintf("encoder.layer.%d.", i)
		e.layers = append(e.layers, layer{
			query:         readLinear(in+"attention.self.query", c.Width, c.Width),
			key:           readLinear(in+"attention.self.key", c.Width, c.Width),
			value:         readLinear(in+"attention.self.value", c.Width, c.Width),
			attended:      readLinear(in+"attention.output.dense", c.Width, c.Width),
			expand:        readLinear(in+"intermediate.dense", c.InnerWidth, c.Width),
			contract:      readLinear(in+"output.dense", c.Width, c.InnerWidth),
			attentionNorm: readNorm(in + "attention.output"),
			outputNorm:    readNorm(in + "output"),
		})
	}
	e.inputNorm = readNorm("embeddings")
	e.words = w.locate("embeddings.word_embeddings.weight", int(c.Vocabulary), c.Width)
	e.positions = matrix.Matrix{Data: w.read(nil, "embeddings.position_embeddings.weight", c.Positions, c.Width), Stride: c.Width}
	types := w.read(nil, "embeddings.token_type_embeddings.weight", c.TokenTypes, c.Width)
	if w.err != nil {
		return nil, w.err
	}
	for i := range c.Positions {
		add(e.positions.Row(i), types)
	}
	return e, nil
}

// A workspace is the memory for one text. Each matrix but keyColumns has a row for each token.
type workspace struct {
	state, change          matrix.Matrix
	queries, keys, values  matrix.Matrix
	keyColumns             matrix.Matrix
	scores, mixed, widened matrix.Matrix
	word                   []byte
}

func newWorkspace(c config) *workspace {
	rows := func(width int) matrix.Matrix {
		return matrix.Matrix{Data: make([]float32, matrix.RoundUp(MaxTokens, matrix.TileRows)*width), Stride: width}
	}
	return &workspace{
		state: rows(c.Width), change: rows(c.Width), queries: rows(c.Width), keys: rows(c.Width), values: rows(c.Width),
		keyColumns: matrix.Matrix{Data: make([]float32, c.Width*MaxTokens)},
		scores:     rows(MaxTokens), mixed: rows(c.Width), widened: rows(c.InnerWidth), word: make([]byte, c.Width*floatSize),
	}
}

// encode returns the unit vector of 1 to MaxTokens tokens.
func (e *encoder) encode(tokens []int32) ([]float32, error) {
	// Putting the workspace back also keeps e, and so the memory of its layers, alive until the end.
	w, n := e.workspaces.Get().(*workspace), len(tokens)
	defer e.workspaces.Put(w)
	for i, token := range tokens {
		if err := readFloats(w.state.Row(i), e.words, int64(token)*int64(len(w.word)), w.word); err != nil {
			return nil, err
		}
	}
	e.inputNorm.addAndApply(w.state, e.positions, n)
	for i := range e.layers {
		l := &e.layers[i]
		l.query.apply(w.queries, w.state, n)
		l.key.apply(w.keys, w.state, n)
		l.value.apply(w.values, w.state, n)
		w.attend(e.Heads, n)
		l.attended.apply(w.change, w.mixed, n)
		l.attentionNorm.addAndApply(w.state, w.change, n)

		l.expand.apply(w.widened, w.state, n)
		gelu(w.widened.Data[:n*e.InnerWidth])
		l.contract.apply(w.change, w.widened, n)
		l.outputNorm.addAndApply(w.state, w.change, n)
	}
	if e.PoolFirst {
		n = 1
	}
	vector := make([]float32, e.Width)
	for i := range n {
		add(vector, w.state.Row(i))
	}
	return vector, toUnitLength(vector)
}

// attend gives each of n tokens a mix of all their values, weighted by how well its query fits their keys.
//
//go:norace
func (w *workspace) attend(heads, n int) {
	columns, size := matrix.RoundUp(n, matrix.TileColumns), w.keys.Stride/heads
	w.keyColumns.Stride = columns
	for token := range n {
		for i, v := range w.keys.Row(token) {
			w.keyColumns.Data[i*columns+token] = v
		}
	}
	for first := 0; first < w.keys.Stride; first += size {
		keys := matrix.Matrix{Data: w.keyColumns.Data[first*columns:], Stride: columns}
		matrix.Multiply(w.scores, w.queries.From(first), keys.Panels(size, columns), nil, n)
		for token := range n {
			softmax(w.scores.Row(token)[:n], size)
		}
		matrix.Multiply(w.mixed.From(first), w.scores, w.values.From(first).Panels(n, size), nil, n)
	}
}
