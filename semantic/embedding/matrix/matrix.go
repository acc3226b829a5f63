// Package matrix multiplies matrices of float32, with AVX-512, AVX2 or NEON where the processor has them, and in plain Go
// elsewhere. Building with the tag purego leaves the assembly out.
package matrix

import "sync"

// A product is computed in tiles of this size, whose sums fit the vector registers.
const (
	TileRows    = 6
	TileColumns = 16
)

// A Matrix is stored row by row. Stride is the distance from one row to the next.
type Matrix struct {
	Data   []float32
	Stride int
}

// Row returns all Stride values of a row.
func (m Matrix) Row(i int) []float32 { return m.Data[i*m.Stride:][:m.Stride] }

// From returns the part of m that starts at a column.
func (m Matrix) From(column int) Matrix { return Matrix{m.Data[column:], m.Stride} }

// Panels is the right side of a product, which is read in panels of TileColumns columns.
type Panels struct {
	data                   []float32
	rows, columns          int
	rowStride, panelStride int
}

// Panels returns the first rows and columns of m, in place. The columns must be a multiple of TileColumns.
func (m Matrix) Panels(rows, columns int) Panels {
	return Panels{m.Data, rows, columns, m.Stride, TileColumns}
}

// Pack copies the transpose of m to room, so that a product reads it from start to end.
// The rows of m must be a multiple of TileColumns.
//
//go:norace
func Pack(room []float32, m Matrix) Panels {
	p := Panels{room, m.Stride, len(m.Data) / m.Stride, TileColumns, TileColumns * m.Stride}
	for column := range p.columns {
		to := room[column/TileColumns*p.panelStride+column%TileColumns:]
		for row, v := range m.Row(column) {
			to[row*TileColumns] = v
		}
	}
	return p
}

// RoundUp returns the least multiple of step that is n or more.
func RoundUp(n, step int) int { return (n + step - 1) / step * step }

// A kernel computes the tiles of one panel or of two at a time.
type kernel struct {
	run    func(*tile)
	panels int
}

// kernels are those that this processor can run, the fastest first.
var kernels = append(vectorKernels(), kernel{plainKernel, 1})

// A tile is one call of a kernel: c = bias + a·b, over depth columns of a. The assembly reads its fields.
type tile struct {
	c, a, b, bias                          []float32
	cStride, aStride, bStride, panelStride int
	depth                                  int
	// Weights do not fit the processor's caches, so a kernel prefetches its share of the panels that come next.
	// That share starts ahead bytes after b, and has aheadStep bytes for each step of depth.
	ahead, aheadStep int
}

var (
	noBias [2 * TileColumns]float32
	tiles  = sync.Pool{New: func() any { return new(tile) }}
)

// Multiply sets the first rows of c to a·b, and adds bias to each unless that is nil. It works on whole tiles,
// so a and c must have room for the rows rounded up to TileRows.
//
//go:norace
func Multiply(c, a Matrix, b Panels, bias []float32, rows int) {
	const floatSize = 4
	t := tiles.Get().(*tile)
	*t = tile{
		bias: noBias[:], cStride: c.Stride, aStride: a.Stride, bStride: b.rowStride, panelStride: b.panelStride, depth: b.rows,
		aheadStep: TileColumns * floatSize * TileRows / RoundUp(rows, TileRows),
	}
	column := 0
	for _, k := range kernels {
		for width := k.panels * TileColumns; column+width <= b.columns; column += width {
			// Each slice is cut to what the kernel touches, which checks the bounds that assembly does not.
			t.b = b.data[column/TileColumns*b.panelStride:][:(k.panels-1)*b.panelStride+(b.rows-1)*b.rowStride+TileColumns]
			if bias != nil {
				t.bias = bias[column:][:width]
			}
			t.ahead = k.panels * b.panelStride * floatSize
			for row := 0; row < rows; row += TileRows {
				t.a = a.Data[row*a.Stride:][:(TileRows-1)*a.Stride+b.rows]
				t.c = c.Data[row*c.Stride+column:][:(TileRows-1)*c.Stride+width]
				k.run(t)
				t.ahead += t.aheadStep * t.depth
			}
		}
	}
	*t = tile{} // the pool must not point into weights that may be unmapped
	tiles.Put(t)
}

// plainKernel takes two rows and four columns at a time, which is as many sums as stay in scalar registers.
//
//go:norace
func plainKernel(t *tile) {
	for row := 0; row < TileRows; row += 2 {
		upper, lower := t.a[row*t.aStride:][:t.depth], t.a[(row+1)*t.aStride:][:t.depth]
		for column := 0; column < TileColumns; column += 4 {
			u0, u1, u2, u3 := t.bias[column], t.bias[column+1], t.bias[column+2], t.bias[column+3]
			l0, l1, l2, l3 := u0, u1, u2, u3
			for i, u := range upper {
				at := i*t.bStride + column
				b, l := t.b[at:at+4:at+4], lower[i]
				u0, u1, u2, u3 = u0+u*b[0], u1+u*b[1], u2+u*b[2], u3+u*b[3]
				l0, l1, l2, l3 = l0+l*b[0], l1+l*b[1], l2+l*b[2], l3+l*b[3]
			}
			*(*[4]float32)(t.c[row*t.cStride+column:]) = [4]float32{u0, u1, u2, u3}
			*(*[4]float32)(t.c[(row+1)*t.cStride+column:]) = [4]float32{l0, l1, l2, l3}
		}
	}
}
