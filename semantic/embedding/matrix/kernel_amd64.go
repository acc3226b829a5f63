//go:build !purego

package matrix

import "golang.org/x/sys/cpu"

func vectorKernels() (available []kernel) {
	if cpu.X86.HasAVX512F {
		available = append(available, kernel{avx512Kernel, 2})
	}
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		available = append(available, kernel{avx2Kernel, 1})
	}
	return available
}

func avx512Kernel(t *tile)
func avx2Kernel(t *tile)
