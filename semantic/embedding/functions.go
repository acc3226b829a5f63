package embedding

import (
	"errors"
	"math"
	"sync"

	"github.com/vtmq/vtmq/semantic/embedding/matrix"
)

// The loops over a model's values are marked norace. They write only the caller's own memory,
// and the race detector would make every test with a model ten times slower.

//go:norace
func add(to, values []float32) {
	for i, v := range values[:len(to)] {
		to[i] += v
	}
}

type layerNorm struct {
	gain, bias []float32
	epsilon    float64
}

// addAndApply adds change to the first rows of state, and normalises each.
//
//go:norace
func (l *layerNorm) addAndApply(state, change matrix.Matrix, rows int) {
	for r := range rows {
		row := state.Row(r)
		var sum, squares float64
		for i, v := range change.Row(r)[:len(row)] {
			v += row[i]
			row[i], sum, squares = v, sum+float64(v), squares+float64(v)*float64(v)
		}
		mean := sum / float64(len(row))
		shift, scale := float32(mean), float32(1/math.Sqrt(max(0, squares/float64(len(row))-mean*mean)+l.epsilon))
		gain, bias := l.gain[:len(row)], l.bias[:len(row)]
		for i, v := range row {
			row[i] = (v-shift)*scale*gain[i] + bias[i]
		}
	}
}

// softmax turns the scores of a head of some size into weights that sum to one.
//
//go:norace
func softmax(scores []float32, size int) {
	// Without a floor, weights could be denormal numbers, which some processors multiply very slowly.
	const floor = -40
	highest, scale, sum := scores[0], 1/math.Sqrt(float64(size)), float32(0)
	for _, v := range scores {
		if v > highest {
			highest = v
		}
	}
	for i, v := range scores {
		scores[i] = float32(math.Exp(max(float64(v-highest)*scale, floor)))
		sum += scores[i]
	}
	for i := range scores {
		scores[i] /= sum
	}
}

// The normal distribution is tabulated from -normalRange to normalRange, beyond which it is 0 or 1 in a float32.
// Between its points, a straight line is off by less than a millionth, and is ten times faster than math.Erf.
const (
	normalRange  = 8
	normalPoints = 256 // for each unit
	normalLast   = 2 * normalRange * normalPoints
)

var normalTable = sync.OnceValue(func() *[normalLast + 1]float32 {
	var table [normalLast + 1]float32
	for i := range table {
		table[i] = float32(math.Erfc((normalRange-float64(i)/normalPoints)/math.Sqrt2) / 2)
	}
	return &table
})

// gelu multiplies each value by the normal distribution at that value.
//
//go:norace
func gelu(values []float32) {
	table := normalTable()
	for i, v := range values {
		if at := (v + normalRange) * normalPoints; at >= 0 && at < normalLast {
			point := int(at)
			values[i] = v * (table[point] + (table[point+1]-table[point])*(at-float32(point)))
		} else if v < 0 {
			values[i] = 0
		}
	}
}

func toUnitLength(vector []float32) error {
	var squares float64
	for _, v := range vector {
		squares += float64(v) * float64(v)
	}
	if !(squares > 0) || math.IsInf(squares, 0) {
		return errors.New("its weights give no usable vector")
	}
	scale := float32(1 / math.Sqrt(squares))
	for i := range vector {
		vector[i] *= scale
	}
	return nil
}
