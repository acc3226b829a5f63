package embedding

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
)

const (
	floatSize      = 4
	maxHeaderBytes = 16 << 20
)

// A tensor is an entry in the header of a safetensors file.
type tensor struct {
	Type    string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

// weights reads a safetensors file: the length of a JSON header, that header, and the values of its tensors.
// After its first failure, which err keeps, its methods return nothing.
type weights struct {
	data    *io.SectionReader
	tensors map[string]tensor
	buffer  []byte
	err     error
}

func readWeights(file io.ReaderAt, size int64) (*weights, error) {
	var length int64
	all := io.NewSectionReader(file, 0, size)
	if err := binary.Read(all, binary.LittleEndian, &length); err != nil || length < 0 || length > min(maxHeaderBytes, size-8) {
		return nil, errors.New("it is not a safetensors file")
	}
	w := &weights{data: io.NewSectionReader(file, 8+length, size-8-length)}
	if err := json.NewDecoder(io.LimitReader(all, length)).Decode(&w.tensors); err != nil {
		return nil, fmt.Errorf("its header is damaged: %w", err)
	}
	return w, nil
}

// locate returns the bytes of a tensor, which must have this shape.
func (w *weights) locate(name string, shape ...int) *io.SectionReader {
	size := int64(floatSize)
	for _, n := range shape {
		size *= int64(n)
	}
	switch t, ok := w.tensors[name]; {
	case w.err != nil:
	case !ok:
		w.err = fmt.Errorf("it lacks the tensor %s", name)
	case t.Type != "F32":
		w.err = fmt.Errorf("%s has the type %q, and only F32 is supported", name, t.Type)
	case !slices.Equal(t.Shape, shape):
		w.err = fmt.Errorf("%s has the shape %v, but %s calls for %v", name, t.Shape, configFile, shape)
	case t.Offsets[0] < 0 || t.Offsets[0] > w.data.Size()-size || t.Offsets[1] != t.Offsets[0]+size:
		w.err = fmt.Errorf("it is cut short or damaged at %s", name)
	default:
		return io.NewSectionReader(w.data, t.Offsets[0], size)
	}
	return nil
}

// read returns the values of a tensor. It reuses the memory of values, which may be nil.
func (w *weights) read(values []float32, name string, shape ...int) []float32 {
	from := w.locate(name, shape...)
	if from == nil {
		return nil
	}
	size := int(from.Size())
	w.buffer, values = slices.Grow(w.buffer[:0], size)[:size], slices.Grow(values[:0], size/floatSize)[:size/floatSize]
	if err := readFloats(values, from, 0, w.buffer); err != nil {
		w.err = fmt.Errorf("%s: %w", name, err)
		return nil
	}
	return values
}

// readFloats fills values from an offset, by way of a buffer of their size in bytes.
//
//go:norace
func readFloats(values []float32, from io.ReaderAt, offset int64, buffer []byte) error {
	const exponent = 0xFF << 23
	if _, err := from.ReadAt(buffer, offset); err != nil {
		return err
	}
	for i := range values {
		b := buffer[i*floatSize:][:floatSize]
		bits := uint32(b[0]) | uint32(b[1])<<8 | uint32(b[2])<<16 | uint32(b[3])<<24
		if bits&exponent == exponent {
			return errors.New("a weight is not a number")
		}
		values[i] = math.Float32frombits(bits)
	}
	return nil
}
