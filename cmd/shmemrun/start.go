package main

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/pmi"
	"goshmem/impl/config"
)

// thisHost stands for every name of the launcher's own machine.
const thisHost = "localhost"

// start starts the PEs. It fails only before there is any; later failures come as events.
func (j *job) start() error {
	layout := []hostSlots{{name: thisHost, slots: j.size}}
	if j.hosts != nil {
		layout = distribute(markOwn(j.hosts), j.size)
	}
	j.pmi = pmi.NewServer(fmt.Sprint("shmemrun_", os.Getpid()), mapSlice(layout, func(h hostSlots) int { return h.slots }))
	j.pmi.Reply = func(rank int, line string) { j.send(control.Message{Kind: kindPMI, Rank: rank, Data: []byte(line)}) }
	j.pmi.Abort = func(rank, status int) {
		j.end(status, fmt.Sprintf("shmemrun: %s aborted the job with status %d", j.name(rank), status), 0)
	}

	p := plan{Command: j.command, Exported: j.exported, Size: j.size, Binding: j.binding, Terminal: isTerminal(1)}
	if j.simulated > 0 {
		p.Block = j.size / j.simulated
	}
	var shell []string
	if len(layout) > 1 || layout[0].name != thisHost {
		var err error
		if shell, err = p.prepareForTravel(); err != nil {
			return err
		}
	}
	stdin, input, err := openInput(layout[0].name == thisHost)
	if err != nil {
		return err
	}
	c := newChildren()
	var local *localHost
	for _, h := range layout {
		p.Count = h.slots
		b := &block{first: p.First, count: p.Count}
		if h.name == thisHost {
			local = &localHost{plan: p, emit: j.emit, output: j.console.write}
			b.host = local
		} else {
			remote := startRemote(c, shell, h.name, p, j.emit, j.console.write)
			if b.host, b.name = remote, h.name; p.First == 0 {
				input = remote.input()
			}
		}
		for rank := range p.Count {
			j.pes[p.First+rank].block = b
		}
		j.blocks = append(j.blocks, b)
		p.First += p.Count
	}
	j.open = len(j.blocks)
	if local != nil {
		local.start(c, stdin)
	}
	if stdin != os.Stdin {
		stdin.Close()
	}
	go c.reap()
	if input != nil {
		go forwardInput(input)
	}
	return nil
}

// markOwn renames the entries that mean this machine, which needs no ssh.
func markOwn(hosts []hostSlots) []hostSlots {
	name, _ := os.Hostname()
	name = strings.ToLower(name)
	short, _, _ := strings.Cut(name, ".")
	own := append(ownAddresses(), name, short, thisHost)
	return mapSlice(hosts, func(h hostSlots) hostSlots {
		if address, _ := netip.ParseAddr(h.name); address.IsLoopback() || slices.Contains(own, strings.ToLower(h.name)) {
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

// prepareForTravel adds what PEs of this host would inherit and need, and returns the command that reaches the others.
func (p *plan) prepareForTravel() (shell []string, err error) {
	var inherited []string
	for _, entry := range os.Environ() {
		family, _, _ := strings.Cut(entry, "_")
		if slices.Contains([]string{"SHMEM", "SMA", "UCX", "ASCEND", "ACLEMU"}, family) {
			inherited = append(inherited, entry)
		}
	}
	p.Exported = append(inherited, p.Exported...)
	settings, err := config.Load(p.environment())
	if err != nil {
		return nil, err
	}
	p.PeerTimeout, shell = settings.PeerTimeout, strings.Fields(settings.RemoteShell)
	if shell[0], err = exec.LookPath(shell[0]); err != nil {
		return nil, fmt.Errorf("cannot find %q to reach other hosts. Install openssh-client, or name another command in SHMEM_SSH", settings.RemoteShell)
	}
	if p.Folder, err = os.Getwd(); err != nil {
		return nil, fmt.Errorf("the working directory is gone: %w", err)
	}
	return shell, nil
}
