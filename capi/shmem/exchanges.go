package shmem

/*
#include "../entry/forwarded.h"
*/
import "C"

import (
	"unsafe"

	"goshmem/capi/instance"
	"goshmem/impl"
	"goshmem/impl/collective"
	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

//export go_exchange
func go_exchange(c *C.struct_gs_exchange) C.int {
	if c.nonblocking {
		return startRequest(&c.site, c.team, c.request, func(team *impl.Team) (impl.Request, error) {
			var x collective.Exchange
			if err := readExchange(&x, c, team); err != nil {
				return nil, err
			}
			return team.StartExchange(x, device.Stream(c.after))
		})
	}
	return C.int(instance.Run(callOf(&c.site), func(pe *impl.PE) error {
		team, err := pe.Team(impl.Handle(c.team))
		if err != nil {
			return err
		}
		var x collective.Exchange
		if err := readExchange(&x, c, team); err != nil {
			return err
		}
		return team.Exchange(&x)
	}))
}

func readExchange(x *collective.Exchange, c *C.struct_gs_exchange, team *impl.Team) (err error) {
	x.Call, x.Pattern, x.Root = callOf(&c.site), collective.Pattern(c.pattern), int(c.root)
	x.Dest, x.Source, x.Count = c.dest, c.source, uint64(c.count)
	if x.Element, err = elementOf(c._type); err != nil {
		return err
	}
	if c.op < 0 || c.op >= memory.Reductions {
		return diag.Argument.Errorf("%d is not an operation. Use one of the SHMEMX_OP_ constants", c.op)
	}
	x.Reduction = memory.Reduction(c.op)
	if x.TakesDests(team.Rank()) {
		x.Dests, err = readParts("dest", c.dests, c.dest_counts, team.Size())
	}
	if err == nil && x.TakesSources(team.Rank()) {
		x.Sources, err = readParts("source", c.sources, c.source_counts, team.Size())
	}
	return err
}

func readParts(name string, pointers unsafe.Pointer, counts *C.size_t, size int) ([]collective.Part, error) {
	if pointers == nil || counts == nil {
		return nil, diag.Argument.Errorf("%ss or %s_counts is NULL. Each needs an entry for every member", name, name)
	}
	parts := make([]collective.Part, size)
	for member, count := range unsafe.Slice(counts, size) {
		if count > 0 { // the pointer of an empty part may be anything
			parts[member] = collective.Part{Pointer: unsafe.Slice((*unsafe.Pointer)(pointers), size)[member], Count: uint64(count)}
		}
	}
	return parts, nil
}
