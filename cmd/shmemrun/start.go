package main

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/pmi"
)

// thisHost stands for every name of the launcher's own machine.
const thisHost = "localhost"

// start starts the PEs. It fails only before there is any; later failures come as events.
func (j *job) start(l *layout) (status int, err error) {
	names, plans := j.plans(l)
	j.servePMI(l)
	if j.isElastic {
		if err := j.becomeElastic(l, plans); err != nil {
			return statusUsage, err
		}
	}
	if status, err := j.prepareRemotePlans(names, plans); err != nil {
		return status, err
	}
	here := slices.Index(names, thisHost)
	stdin, input, err := openInput(here >= 0 && plans[here].indexOf(j.reader) >= 0)
	if err != nil {
		return statusUsage, err
	}
	var local *localHost
	if here >= 0 {
		local = j.addHost(thisHost, plans[here]).host.(*localHost)
	}
	j.addTree(names, plans)
	for _, b := range j.blocks {
		if h, isRemote := b.host.(*remoteHost); isRemote && h.indexOf(j.reader) >= 0 {
			input = h.input()
		}
	}
	if j.elastic != nil {
		j.elastic.noteFounders(plans)
	}
	if local != nil {
		local.start(j.children, stdin)
	}
	if stdin != os.Stdin {
		stdin.Close()
	}
	go j.children.reap()
	if input != nil {
		go forwardInput(input)
	}
	return 0, nil
}

// plans returns the machines of a layout, and what each runs.
func (o *options) plans(l *layout) (names []string, plans []plan) {
	common := plan{
		Size: len(l.hostOf), Reader: o.reader, Binding: o.policy.Binding, Terminal: isTerminal(1), Allocated: l.allocated,
	}
	for _, p := range o.programs {
		if l.allocated { // a batch script has set up the environment, and expects all its PEs to have it
			p.Variables.Inherited = cmp.Or(p.Variables.Inherited, inheritAll)
		}
		common.Programs = append(common.Programs, *p)
	}
	names = l.hosts
	if o.simulated > 0 {
		names = []string{thisHost}
		common.Binding.PerObject *= len(l.hosts)
	}
	plans = slices.Repeat([]plan{common}, len(names))
	for rank, host := range l.hostOf {
		pe := plannedPE{Rank: rank, Program: l.programOf[rank], Host: host}
		if o.simulated > 0 {
			pe.HostID, host = l.hosts[host], 0
		}
		pe.Local = len(plans[host].PEs)
		plans[host].PEs = append(plans[host].PEs, pe)
	}
	return names, plans
}

func (j *job) servePMI(l *layout) {
	hostOf := l.hostOf
	if j.simulated > 0 {
		hostOf = make([]int, len(hostOf))
	}
	j.pmi = pmi.NewServer(fmt.Sprint("shmemrun_", os.Getpid()), hostOf, l.programOf)
	j.pmi.Reply = func(rank int, line string) { j.send(control.Message{Kind: kindPMI, Rank: rank, Data: []byte(line)}) }
	j.pmi.Abort = func(rank, status int) {
		j.end(status, fmt.Sprintf("shmemrun: %s aborted the job with status %d", j.name(rank), status))
	}
}

// hostKey is the same for all spellings of a host's name.
func hostKey(name string) string { return strings.ToLower(name) }

// renameLocal renames the entries that mean this machine, which needs no ssh.
func renameLocal(hosts []hostSlots) []hostSlots {
	name, _ := os.Hostname()
	short, _, _ := strings.Cut(name, ".")
	own := mapSlice(append(ownAddresses(), name, short, thisHost, os.Getenv("SLURMD_NODENAME")), hostKey)
	return mapSlice(hosts, func(h hostSlots) hostSlots {
		if address, _ := netip.ParseAddr(h.name); address.IsLoopback() || slices.Contains(own, hostKey(h.name)) {
			h.name = thisHost
		}
		return h
	})
}

// renameLocalInAllocation also knows this machine by its name in a domain, as batch systems write it. That is safe only
// among the hosts of one cluster.
func renameLocalInAllocation(hosts []hostSlots) []hostSlots {
	name, _ := os.Hostname()
	return mapSlice(renameLocal(hosts), func(h hostSlots) hostSlots {
		if strings.HasPrefix(hostKey(h.name), hostKey(name)+".") {
			h.name = thisHost
		}
		return h
	})
}

// ownAddresses lists the addresses by which other hosts may reach this one.
func ownAddresses() (own []string) {
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			own = append(own, network.IP.String())
		}
	}
	return own
}
