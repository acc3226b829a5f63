//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// V8 to V31 hold the tile's sums, four for each row. V0 to V3 hold a row of b.
#define START(s0, s1, s2, s3) VLD1 (R1), [s0.S4, s1.S4, s2.S4, s3.S4]
#define ADDROW(a, s0, s1, s2, s3) \
	VLD1R.P 4(a), [V4.S4];     \
	VFMLA V0.S4, V4.S4, s0.S4; \
	VFMLA V1.S4, V4.S4, s1.S4; \
	VFMLA V2.S4, V4.S4, s2.S4; \
	VFMLA V3.S4, V4.S4, s3.S4
#define STORE(s0, s1, s2, s3) VST1 [s0.S4, s1.S4, s2.S4, s3.S4], (R1); ADD R2<<2, R1

// func neonKernel(t *tile)
TEXT ·neonKernel(SB), NOSPLIT, $0-8
	MOVD t+0(FP), R0
	MOVD tile_bias(R0), R1
	START(V8, V9, V10, V11)
	START(V12, V13, V14, V15)
	START(V16, V17, V18, V19)
	START(V20, V21, V22, V23)
	START(V24, V25, V26, V27)
	START(V28, V29, V30, V31)

	MOVD tile_a(R0), R6 // R6 to R11 are the rows of a
	MOVD tile_aStride(R0), R2
	ADD R2<<2, R6, R7
	ADD R2<<2, R7, R8
	ADD R2<<2, R8, R9
	ADD R2<<2, R9, R10
	ADD R2<<2, R10, R11
	MOVD tile_b(R0), R1
	MOVD tile_bStride(R0), R2
	MOVD tile_ahead(R0), R3
	ADD R1, R3
	MOVD tile_aheadStep(R0), R4
	MOVD tile_depth(R0), R5

step:
	VLD1 (R1), [V0.S4, V1.S4, V2.S4, V3.S4]
	PRFM (R3), PLDL2KEEP
	ADDROW(R6, V8, V9, V10, V11)
	ADDROW(R7, V12, V13, V14, V15)
	ADDROW(R8, V16, V17, V18, V19)
	ADDROW(R9, V20, V21, V22, V23)
	ADDROW(R10, V24, V25, V26, V27)
	ADDROW(R11, V28, V29, V30, V31)
	ADD R2<<2, R1
	ADD R4, R3
	SUBS $1, R5
	BNE step

	MOVD tile_c(R0), R1
	MOVD tile_cStride(R0), R2
	STORE(V8, V9, V10, V11)
	STORE(V12, V13, V14, V15)
	STORE(V16, V17, V18, V19)
	STORE(V20, V21, V22, V23)
	STORE(V24, V25, V26, V27)
	STORE(V28, V29, V30, V31)
	RET
