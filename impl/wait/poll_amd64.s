#include "textflag.h"

TEXT ·poll(SB), NOSPLIT, $0-25
	MOVQ counter+0(FP), AX
	MOVQ value+8(FP), BX
	MOVQ turns+16(FP), CX
again:
	CMPQ (AX), BX
	JCC  done
	PAUSE
	DECQ CX
	JNE  again
done:
	SETCC ret+24(FP) // DECQ leaves the carry alone
	RET
