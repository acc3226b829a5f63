//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Y4 to Y15 hold the tile's sums, two for each row. Y0 and Y1 hold a row of b.
#define START(left, right) VMOVAPS Y0, left; VMOVAPS Y1, right
#define ADD(a, left, right) VBROADCASTSS a, Y2; VFMADD231PS Y0, Y2, left; VFMADD231PS Y1, Y2, right
#define STORE(left, right) VMOVUPS left, (DI); VMOVUPS right, 32(DI); LEAQ (DI)(R8*4), DI

// func vectorKernel(t *tile)
TEXT ·vectorKernel(SB), NOSPLIT, $0-8
	MOVQ t+0(FP), AX
	MOVQ tile_bias(AX), BX
	VMOVUPS (BX), Y0
	VMOVUPS 32(BX), Y1
	START(Y4, Y5)
	START(Y6, Y7)
	START(Y8, Y9)
	START(Y10, Y11)
	START(Y12, Y13)
	START(Y14, Y15)

	MOVQ tile_a(AX), SI       // rows 0 to 2 of a
	MOVQ tile_aStride(AX), R8
	LEAQ (R8)(R8*2), DI
	LEAQ (SI)(DI*4), DI       // rows 3 to 5
	MOVQ tile_b(AX), BX
	MOVQ tile_bStride(AX), R9
	MOVQ tile_ahead(AX), R10
	ADDQ BX, R10
	MOVQ tile_aheadStep(AX), R11
	MOVQ tile_depth(AX), CX

	PCALIGN $32
step:
	VMOVUPS (BX), Y0
	VMOVUPS 32(BX), Y1
	PREFETCHT1 (R10)
	ADD((SI), Y4, Y5)
	ADD((SI)(R8*4), Y6, Y7)
	ADD((SI)(R8*8), Y8, Y9)
	ADD((DI), Y10, Y11)
	ADD((DI)(R8*4), Y12, Y13)
	ADD((DI)(R8*8), Y14, Y15)
	ADDQ $4, SI
	ADDQ $4, DI
	LEAQ (BX)(R9*4), BX
	ADDQ R11, R10
	DECQ CX
	JNZ step

	MOVQ tile_c(AX), DI
	MOVQ tile_cStride(AX), R8
	STORE(Y4, Y5)
	STORE(Y6, Y7)
	STORE(Y8, Y9)
	STORE(Y10, Y11)
	STORE(Y12, Y13)
	STORE(Y14, Y15)
	VZEROUPPER
	RET
