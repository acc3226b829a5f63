//go:build (amd64 || arm64) && !purego

package matrix

import (
	"runtime"

	"golang.org/x/sys/cpu"
)

// Every arm64 processor has NEON.
var vectorised = runtime.GOARCH == "arm64" || cpu.X86.HasAVX2 && cpu.X86.HasFMA

//go:noescape
func vectorKernel(t *tile)
