package main

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

const nop = 0xd503201f

func assemble(instructions ...uint32) (code []byte) {
	for _, instruction := range instructions {
		code = binary.LittleEndian.AppendUint32(code, instruction)
	}
	return code
}

func TestProloguesAreReordered(t *testing.T) {
	code := assemble(saveReturn, moveStackPointer, nop, moveStackPointer, saveReturn, moveStackPointer)
	require.NoError(t, reorderPrologues(code))
	require.Equal(t, assemble(moveStackPointer, saveReturn, nop, moveStackPointer, moveStackPointer, saveReturn), code)
}

func TestUnknownProloguesAreRefused(t *testing.T) {
	require.ErrorContains(t, reorderPrologues(assemble(nop, nop)), "unknown way")
	require.ErrorContains(t, reorderPrologues(assemble(saveReturn, nop, moveStackPointer)), "goes on with")
}

func TestUnknownGetfpIsRefused(t *testing.T) {
	require.ErrorContains(t, hideFramePointers(assemble(nop, readFramePointer)), "unknown code")
	require.ErrorContains(t, hideFramePointers(nil), "unknown code")
}

func TestUnknownSignalTablesAreRefused(t *testing.T) {
	require.ErrorContains(t, keepSignalsBlocked(make([]byte, entries*entrySize+1)), "bytes")
	require.ErrorContains(t, keepSignalsBlocked(make([]byte, entries*entrySize)), "flags")
}
