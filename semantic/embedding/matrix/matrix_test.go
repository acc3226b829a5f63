package matrix

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestEveryKernelAgreesWithTheDefinitionOfAProduct(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	filled := func(rows, stride int) Matrix {
		m := Matrix{make([]float32, rows*stride), stride}
		for i := range m.Data {
			m.Data[i] = float32(random.NormFloat64())
		}
		return m
	}
	available := kernels
	defer func() { kernels = available }()
	for round := range 200 {
		kernels = available[random.IntN(len(available)):]
		rows, depth, columns := 1+random.IntN(20), 1+random.IntN(70), TileColumns*(1+random.IntN(5))
		a, c := filled(RoundUp(rows, TileRows), depth+3), filled(RoundUp(rows, TileRows), columns+1)
		b, bias, untouched := filled(depth, columns+5), filled(1, columns).Data, c.Row(0)[columns]
		panels, at := b.Panels(depth, columns), func(row, column int) float32 { return b.Row(row)[column] }
		if round%4 < 2 {
			b = filled(columns, depth)
			panels, at = Pack(make([]float32, len(b.Data)), b), func(row, column int) float32 { return b.Row(column)[row] }
		}
		if round%3 == 0 {
			bias = nil
		}
		Multiply(c, a, panels, bias, rows)
		for row := range rows {
			for column := range columns {
				want := 0.0
				if bias != nil {
					want = float64(bias[column])
				}
				for i := range depth {
					want += float64(a.Row(row)[i]) * float64(at(i, column))
				}
				if got := c.Row(row)[column]; !(math.Abs(float64(got)-want) < 1e-4) {
					t.Fatalf("round %d, %d kernels: [%d, %d] is %v, want %v", round, len(kernels), row, column, got, want)
				}
			}
		}
		if c.Row(0)[columns] != untouched {
			t.Fatalf("round %d wrote past the product's columns", round)
		}
	}
}
