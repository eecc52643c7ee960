package main

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// On aarch64 Go keeps data below the stack pointer, since it expects every handler to run on a signal stack. Linux
// leaves no red zone there, so a signal whose handler runs on the interrupted stack overwrites that data.

// In a prologue, x20 holds the stack pointer's next value.
const (
	instructionSize  = 4
	saveReturn       = 0xa93ffa9d // stp x29, x30, [x20, #-8]
	moveStackPointer = 0x9100029f // mov sp, x20
	readFramePointer = 0xaa1d03e0 // mov x0, x29
	readZero         = 0xaa1f03e0 // mov x0, xzr
)

// reorderPrologues makes each function move the stack pointer before it saves its return address.
//
// For a frame of more than 240 bytes Go does it the other way round. The new order misleads only a traceback from that
// very instruction, and Go takes no signals in the library.
func reorderPrologues(code []byte) error {
	count := 0
	for at := 0; at+2*instructionSize <= len(code); at += instructionSize {
		first, second := code[at:], code[at+instructionSize:]
		if binary.LittleEndian.Uint32(first) != saveReturn {
			continue
		}
		if found := binary.LittleEndian.Uint32(second); found != moveStackPointer {
			return fmt.Errorf("this Go release has a prologue that goes on with the instruction %#x, not %#x", found, uint32(moveStackPointer))
		}
		binary.LittleEndian.PutUint32(first, moveStackPointer)
		binary.LittleEndian.PutUint32(second, saveReturn)
		at += instructionSize
		count++
	}
	if count == 0 {
		return errors.New("this Go release starts functions with large frames in an unknown way")
	}
	return nil
}

// hideFramePointers makes runtime.getfp return 0, as it does on processors where Go has no frame pointers.
//
// Each function saves its caller's frame pointer just below the stack pointer. The runtime follows and checks those at
// every system call, and crashes if one was overwritten. Only the execution tracer and some profiles need them.
func hideFramePointers(getfp []byte) error {
	if len(getfp) < instructionSize || binary.LittleEndian.Uint32(getfp) != readFramePointer {
		return fmt.Errorf("this Go release has a runtime.getfp with the unknown code %x", getfp)
	}
	binary.LittleEndian.PutUint32(getfp, readZero)
	return nil
}

func patchAarch64(lib library) error {
	code, err := lib.goCode()
	if err != nil {
		return err
	}
	if err := reorderPrologues(code); err != nil {
		return err
	}
	getfp, err := lib.contents("runtime.getfp")
	if err != nil {
		return err
	}
	return hideFramePointers(getfp)
}
