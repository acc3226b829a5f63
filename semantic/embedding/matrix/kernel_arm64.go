//go:build !purego

package matrix

// Every arm64 processor has NEON.
func vectorKernels() []kernel { return []kernel{{neonKernel, 1}} }

func neonKernel(t *tile)
