package semantic

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// A Vector is what a passage means to a model, at one byte for each dimension. It never changes.
type Vector struct {
	values []byte // each is an int8
	scale  float32
	signs  signature
}

// newVector rounds values, and gives the result a length.
func newVector(values []float32, length float32) *Vector {
	var largest, squares float32
	for _, value := range values {
		largest = max(largest, value, -value)
	}
	v := &Vector{values: make([]byte, len(values))}
	for i, value := range values {
		rounded := float32(math.Round(float64(127 * ratio(value, largest))))
		v.values[i] = byte(int8(rounded))
		squares += rounded * rounded
	}
	v.scale = ratio(length, sqrt(squares))
	v.signs = signatureOf(v.values)
	return v
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

// Bytes returns the vector as ParseVector reads it: its scale as a big-endian float32, and then its values.
func (v *Vector) Bytes() []byte {
	return append(binary.BigEndian.AppendUint32(nil, math.Float32bits(v.scale)), v.values...)
}

// ParseVector returns nil if data is not a vector. The result shares data.
func ParseVector(data []byte) *Vector {
	if len(data) <= 4 {
		return nil
	}
	scale := math.Float32frombits(binary.BigEndian.Uint32(data))
	if scale > 0 && scale < 2 {
		return &Vector{values: data[4:], scale: scale, signs: signatureOf(data[4:])}
	}
	return nil
}

// similarity is about 0 for passages that have nothing in common, and about 1 for the same one. It is 0 if either is nil.
func (v *Vector) similarity(other *Vector) float32 {
	if v == nil || other == nil || len(v.values) != len(other.values) {
		return 0
	}
	a, b := v.values, other.values
	var even, odd int32
	for ; len(a) >= 4 && len(b) >= 4; a, b = a[4:], b[4:] {
		even += int32(int8(a[0]))*int32(int8(b[0])) + int32(int8(a[2]))*int32(int8(b[2]))
		odd += int32(int8(a[1]))*int32(int8(b[1])) + int32(int8(a[3]))*int32(int8(b[3]))
	}
	for i := range a {
		even += int32(int8(a[i])) * int32(int8(b[i]))
	}
	return float32(even+odd) * (v.scale * other.scale)
}

// minAgreement is the share of their signs that two vectors have in common at a similarity of about 0.5.
const minAgreement = signatureBits * 2 / 3

// atLeast returns the similarity if it reaches a threshold, and otherwise 0. It is quick to say no, and for
// thresholds from 0.7 on.
func (v *Vector) atLeast(threshold float32, other *Vector) float32 {
	if v == nil || other == nil || v.signs.agreement(&other.signs) < minAgreement {
		return 0
	}
	if similarity := v.similarity(other); similarity >= threshold {
		return similarity
	}
	return 0
}

// addTo adds the vector to a sum, which is made if it is nil.
func (v *Vector) addTo(sum []float32) []float32 {
	if sum == nil {
		sum = make([]float32, len(v.values))
	}
	for i := range min(len(sum), len(v.values)) {
		sum[i] += float32(int8(v.values[i])) * v.scale
	}
	return sum
}

// signatureBits is how many dimensions a signature covers.
const signatureBits = 384

// A signature has the sign of each dimension. Two are compared some fifty times faster than their vectors,
// and well enough to tell which vectors are worth comparing.
type signature [signatureBits / 64]uint64

func signatureOf(values []byte) (s signature) {
	for i, value := range values[:min(len(values), signatureBits)] {
		s[i/64] |= uint64(value>>7) << (i % 64)
	}
	return s
}

// agreement counts the signs that two signatures share.
func (s *signature) agreement(other *signature) uint32 {
	return uint32(signatureBits - bits.OnesCount64(s[0]^other[0]) - bits.OnesCount64(s[1]^other[1]) - bits.OnesCount64(s[2]^other[2]) -
		bits.OnesCount64(s[3]^other[3]) - bits.OnesCount64(s[4]^other[4]) - bits.OnesCount64(s[5]^other[5]))
}
