//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// In both kernels, vector registers 4 to 15 hold the sums, two for each row, and 0 and 1 hold a row of b.
// They add in the same order, so their results are the same to the bit.

// LOCATE points SI at rows 0 to 2 of a, DI at rows 3 to 5, BX at b, and R10 at what is to be prefetched.
#define LOCATE \
	MOVQ tile_a(AX), SI;          \
	MOVQ tile_aStride(AX), R8;    \
	LEAQ (R8)(R8*2), DI;          \
	LEAQ (SI)(DI*4), DI;          \
	MOVQ tile_b(AX), BX;          \
	MOVQ tile_bStride(AX), R9;    \
	MOVQ tile_ahead(AX), R10;     \
	ADDQ BX, R10;                 \
	MOVQ tile_aheadStep(AX), R11; \
	MOVQ tile_depth(AX), CX

#define ADVANCE ADDQ $4, SI; ADDQ $4, DI; LEAQ (BX)(R9*4), BX; ADDQ R11, R10; DECQ CX

#define START(left, right) VMOVAPS Y0, left; VMOVAPS Y1, right
#define ADD(a, left, right) VBROADCASTSS a, Y2; VFMADD231PS Y0, Y2, left; VFMADD231PS Y1, Y2, right
#define STORE(left, right) VMOVUPS left, (DI); VMOVUPS right, 32(DI); LEAQ (DI)(R8*4), DI

// func avx2Kernel(t *tile)
TEXT ·avx2Kernel(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), AX
	MOVQ tile_bias(AX), BX
	VMOVUPS (BX), Y0
	VMOVUPS 32(BX), Y1
	START(Y4, Y5); START(Y6, Y7); START(Y8, Y9); START(Y10, Y11); START(Y12, Y13); START(Y14, Y15)
	LOCATE

	PCALIGN $32
step:
	VMOVUPS (BX), Y0
	VMOVUPS 32(BX), Y1
	PREFETCHT1 (R10)
	ADD((SI), Y4, Y5); ADD((SI)(R8*4), Y6, Y7); ADD((SI)(R8*8), Y8, Y9)
	ADD((DI), Y10, Y11); ADD((DI)(R8*4), Y12, Y13); ADD((DI)(R8*8), Y14, Y15)
	ADVANCE
	JNZ step

	MOVQ tile_c(AX), DI
	MOVQ tile_cStride(AX), R8
	STORE(Y4, Y5); STORE(Y6, Y7); STORE(Y8, Y9); STORE(Y10, Y11); STORE(Y12, Y13); STORE(Y14, Y15)
	VZEROUPPER
	RET

#define WIDESTART(left, right) VMOVAPS Z0, left; VMOVAPS Z1, right
#define WIDEADD(a, left, right) VBROADCASTSS a, Z2; VFMADD231PS Z0, Z2, left; VFMADD231PS Z1, Z2, right
#define WIDESTORE(left, right) VMOVUPS left, (DI); VMOVUPS right, 64(DI); LEAQ (DI)(R8*4), DI

// func avx512Kernel(t *tile)
TEXT ·avx512Kernel(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), AX
	MOVQ tile_bias(AX), BX
	VMOVUPS (BX), Z0
	VMOVUPS 64(BX), Z1
	WIDESTART(Z4, Z5); WIDESTART(Z6, Z7); WIDESTART(Z8, Z9); WIDESTART(Z10, Z11); WIDESTART(Z12, Z13); WIDESTART(Z14, Z15)
	LOCATE
	MOVQ tile_panelStride(AX), DX

	PCALIGN $32
step:
	VMOVUPS (BX), Z0
	VMOVUPS (BX)(DX*4), Z1
	PREFETCHT1 (R10)
	PREFETCHT1 (R10)(DX*4)
	WIDEADD((SI), Z4, Z5); WIDEADD((SI)(R8*4), Z6, Z7); WIDEADD((SI)(R8*8), Z8, Z9)
	WIDEADD((DI), Z10, Z11); WIDEADD((DI)(R8*4), Z12, Z13); WIDEADD((DI)(R8*8), Z14, Z15)
	ADVANCE
	JNZ step

	MOVQ tile_c(AX), DI
	MOVQ tile_cStride(AX), R8
	WIDESTORE(Z4, Z5); WIDESTORE(Z6, Z7); WIDESTORE(Z8, Z9); WIDESTORE(Z10, Z11); WIDESTORE(Z12, Z13); WIDESTORE(Z14, Z15)
	VZEROUPPER
	RET
