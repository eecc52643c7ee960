package main

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
)

// spread is how PEs are assigned to hosts.
type spread int

const (
	bySlot   spread = iota // fill each host in turn
	byNode                 // one PE to each host in turn
	byObject               // one PE to each object of each host in turn
	byEntry                // one PE to each entry of the list of hosts
)

// numbering is how PEs are numbered across hosts.
type numbering int

const (
	asMapped    numbering = iota
	consecutive           // on each host
	roundRobin
)

// policy says where PEs run, in the terms of other launchers' options.
type policy struct {
	spread        spread
	numbering     numbering
	withinSlots   bool
	avoidThisHost bool
	Binding       binding

	listsByDepth bool // the lists have one CPU each, and a PE takes as many lists as it is deep
	bindsToCores bool // each PE gets the next of the chosen cores
}

const objectNames = "hwthread, core, l1cache, l2cache, l3cache, numa, socket"

var levelsByName = map[string]level{
	"hwthread": threadLevel, "thread": threadLevel, "core": coreLevel,
	"l1cache": l1Level, "l2cache": l2Level, "l3cache": l3Level,
	"numa": numaLevel, "socket": socketLevel, "package": socketLevel,
	"board": hostLevel, "machine": hostLevel,
}

// fieldsOf splits a value such as "ppr:2:Node:PE=4,SPAN". It has at least one field.
func fieldsOf(text string) []string {
	text = strings.ToLower(strings.ReplaceAll(text, ",", ":"))
	return mapSlice(strings.Split(text, ":"), strings.TrimSpace)
}

// mapBy reads the --map-by of Open MPI and Hydra.
func (p *policy) mapBy(text string) error {
	fields := fieldsOf(text)
	modifiers := fields[1:]
	b := &p.Binding
	switch kind := fields[0]; {
	case kind == "":
	case kind == "slot":
		p.spread, b.Map = bySlot, hostLevel
	case kind == "node":
		p.spread, b.Map = byNode, hostLevel
	case kind == "seq" || kind == "sequential":
		p.spread, b.Map = byEntry, hostLevel
	case kind == "ppr":
		if err := p.setPattern(modifiers); err != nil {
			return err
		}
		modifiers = modifiers[2:]
	case levelsByName[kind] != noLevel:
		p.spread, b.Map = bySlot, levelsByName[kind]
	default:
		return fmt.Errorf("shmemrun cannot map by %.40q. Use slot, node, seq, %s or ppr:N:OBJECT", kind, objectNames)
	}
	for _, modifier := range modifiers {
		if err := p.modifyMapping(modifier); err != nil {
			return err
		}
	}
	return nil
}

func (p *policy) setPattern(fields []string) (err error) {
	if len(fields) < 2 {
		return errors.New("write ppr:N:OBJECT, as in ppr:2:node")
	}
	b := &p.Binding
	b.Map = levelsByName[fields[1]]
	if fields[1] == "node" {
		b.Map = hostLevel
	}
	if b.Map == noLevel {
		return fmt.Errorf("shmemrun cannot map by %.40q. Use node, %s", fields[1], objectNames)
	}
	b.PerObject, err = parseCount(fields[0])
	return err
}

func (p *policy) modifyMapping(modifier string) error {
	if depth, found := strings.CutPrefix(modifier, "pe="); found {
		return p.setDepth(depth)
	}
	switch modifier {
	case "oversubscribe":
		p.Binding.Overload = true
	case "nooversubscribe":
		p.withinSlots = true
	case "nolocal":
		p.avoidThisHost = true
	case "hwtcpus", "corecpus":
		p.Binding.ByThread = modifier == "hwtcpus"
	case "span":
		if p.spread == bySlot {
			p.spread = byObject
		}
	default:
		return fmt.Errorf("shmemrun cannot honour the modifier %.40q. Use PE=N, SPAN, OVERSUBSCRIBE, NOOVERSUBSCRIBE, NOLOCAL or HWTCPUS", modifier)
	}
	return nil
}

func (p *policy) rankBy(text string) error {
	switch kind := strings.ToLower(strings.TrimSpace(text)); {
	case kind == "slot":
		p.numbering = consecutive
	case kind == "node":
		p.numbering = roundRobin
	case kind == "fill":
		p.numbering, p.Binding.Order = consecutive, coreLevel
	case levelsByName[kind] != noLevel:
		p.numbering, p.Binding.Order = consecutive, levelsByName[kind]
	default:
		return fmt.Errorf("shmemrun cannot number PEs so. Use slot, node, fill, %s, with no modifier", objectNames)
	}
	return nil
}

func (p *policy) setDepth(text string) (err error) {
	p.Binding.Depth, err = parseCount(text)
	return err
}

// bindTo reads the --bind-to of Open MPI and Hydra.
func (p *policy) bindTo(text string) (err error) {
	fields := fieldsOf(text)
	b := &p.Binding
	b.Lists = nil
	b.ByNumber = false
	p.bindsToCores = false
	switch kind := fields[0]; {
	case kind == "none":
		b.To = hostLevel
	case kind == "rr":
		b.To, b.ByNumber = threadLevel, true
	case kind == "user":
		b.Lists, err = parseEach(fields[1:], func(list string) ([]int, error) { return parseCPUList(strings.ReplaceAll(list, "+", ",")) })
		return err
	case kind == "cpu-list" || kind == "cpulist":
		p.bindsToCores = true
	case levelsByName[kind] != noLevel:
		b.To = levelsByName[kind]
	default:
		return fmt.Errorf("shmemrun cannot bind to %.40q. Use %s or none", kind, objectNames)
	}
	for _, modifier := range fields[1:] {
		count, notCount := parseCount(modifier)
		switch {
		case notCount == nil: // Hydra's, which goes round again when the objects run out
			b.Depth = count
			b.Unit = b.To
			b.Overload = true
		case modifier == "overload-allowed":
			b.Overload = true
		case modifier == "report":
			b.Report = true
		case modifier == "if-supported" || modifier == "ordered" && p.bindsToCores:
		default:
			return fmt.Errorf("shmemrun cannot honour the modifier %.40q. Use a number of objects, or overload-allowed", modifier)
		}
	}
	return nil
}

// cpuBind reads the --cpu-bind of Cray's PALS.
func (p *policy) cpuBind(text string) (err error) {
	b := &p.Binding
	text = strings.ToLower(strings.TrimSpace(text))
	if first, rest, _ := strings.Cut(text, ","); first == "verbose" {
		b.Report, text = true, rest
	}
	kind, lists, _ := strings.Cut(text, ":")
	switch object := levelsByName[strings.TrimSuffix(text, "s")]; {
	case text == "" && b.Report:
	case text == "none":
		b.To = hostLevel
	case text == "depth":
		b.Depth = max(b.Depth, 1)
	case object != noLevel:
		b.To = object
	case kind == "list":
		b.Lists, err = parseEach(strings.Split(lists, ":"), parseCPUList)
	case kind == "mask":
		b.Lists, err = parseEach(fieldsOf(lists), parseCPUMask)
	default:
		return errors.New("shmemrun cannot bind so. Use none, depth, thread, core, numa, socket, list:CPUS:CPUS or mask:HEX:HEX")
	}
	return err
}

// aprunBind reads the -cc of Cray's aprun.
func (p *policy) aprunBind(text string) error {
	text = strings.ToLower(strings.TrimSpace(text))
	switch {
	case text == "none":
		return p.cpuBind("none")
	case text == "cpu" || text == "depth":
		return p.cpuBind("depth")
	case text == "numa_node":
		return p.cpuBind("numa")
	case strings.Contains(text, ":"):
		return p.cpuBind("list:" + text)
	}
	cpus, err := parseCPUList(text)
	if err != nil {
		return errors.New("shmemrun cannot bind so. Use none, cpu, depth, numa_node or a list of CPUs")
	}
	p.Binding.Lists = slices.Collect(slices.Chunk(cpus, 1))
	p.listsByDepth = true
	return nil
}

func (p *policy) setCores(text string) (err error) {
	p.Binding.Cores, err = parseCPUList(text)
	return err
}

// complete settles what depends on several options.
func (p *policy) complete() error {
	b := &p.Binding
	if p.listsByDepth && b.Depth > 1 {
		b.Lists = slices.Collect(slices.Chunk(slices.Concat(b.Lists...), b.Depth))
	}
	if p.bindsToCores {
		if b.Cores == nil {
			return errors.New("--bind-to cpu-list needs the cores, as in --cpu-list 0,2,5")
		}
		b.Depth = max(b.Depth, 1)
	}
	return nil
}

func parseEach(texts []string, parse func(string) ([]int, error)) (lists [][]int, err error) {
	if len(texts) == 0 {
		return nil, errors.New("give the CPUs of each PE after a colon")
	}
	for _, text := range texts {
		list, err := parse(text)
		if err != nil {
			return nil, err
		}
		lists = append(lists, list)
	}
	return lists, nil
}

func parseCPUMask(text string) (cpus []int, err error) {
	mask, ok := new(big.Int).SetString(strings.TrimPrefix(text, "0x"), 16)
	if !ok || mask.Sign() <= 0 || mask.BitLen() > maxCPUs {
		return nil, fmt.Errorf("%.40q is not a mask of CPUs. Write it in hexadecimal, as in 0xf0", text)
	}
	for cpu := range mask.BitLen() {
		if mask.Bit(cpu) == 1 {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}
