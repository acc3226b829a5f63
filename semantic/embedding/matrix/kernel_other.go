//go:build !(amd64 || arm64) || purego

package matrix

var vectorised = false

func vectorKernel(t *tile) { plainKernel(t) }
