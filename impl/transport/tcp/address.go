package tcp

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"goshmem/impl/config"
	"goshmem/impl/transport"
)

const maxAddresses = 8

// address is where a PE listens: an abstract Unix socket, or else a TCP port.
type address struct {
	name string
	port netip.AddrPort
}

func (a address) String() string {
	if a.name != "" {
		return a.name
	}
	return a.port.String()
}

func (a address) sockaddr() (family int, _ unix.Sockaddr) {
	switch ip := a.port.Addr(); {
	case a.name != "":
		return unix.AF_UNIX, &unix.SockaddrUnix{Name: a.name}
	case ip.Is4():
		return unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: int(a.port.Port())}
	default:
		return unix.AF_INET6, &unix.SockaddrInet6{Addr: ip.As16(), Port: int(a.port.Port())}
	}
}

// formatAddresses writes a PE's addresses as text, separated by spaces.
func formatAddresses(addresses []address) []byte {
	var texts []string
	for _, a := range addresses {
		texts = append(texts, a.String())
	}
	return []byte(strings.Join(texts, " "))
}

// parseAddresses refuses addresses that lie beyond the job's reach.
func parseAddresses(list []byte, reach transport.Reach) ([]address, error) {
	var addresses []address
	for text := range strings.FieldsSeq(string(list)) {
		if reach == transport.ReachSocket && strings.HasPrefix(text, "@") {
			addresses = append(addresses, address{name: text})
			continue
		}
		port, err := netip.ParseAddrPort(text)
		if err != nil || reach == transport.ReachSocket || reach == transport.ReachLoopback && !port.Addr().IsLoopback() {
			return nil, fmt.Errorf("%.80q is not an address that this job uses", text)
		}
		addresses = append(addresses, address{port: port})
	}
	if len(addresses) == 0 || len(addresses) > maxAddresses {
		return nil, fmt.Errorf("it has %d addresses, not 1 to %d", len(addresses), maxAddresses)
	}
	return addresses, nil
}

// listenAddresses returns where to listen, best first, and the networks that this host is attached to.
func listenAddresses(reach transport.Reach, settings config.Network) ([]address, []netip.Prefix, error) {
	switch reach {
	case transport.ReachSocket:
		return []address{{name: "@goshmem-" + rand.Text()}}, nil, nil
	case transport.ReachLoopback:
		return []address{{port: netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 0)}}, nil, nil
	}
	attached, err := hostAttachments()
	if err != nil {
		return nil, nil, fmt.Errorf("cannot list this host's network interfaces: %w", err)
	}
	networks, err := chooseNetworks(attached, settings.Interfaces)
	var addresses []address
	for _, network := range networks {
		addresses = append(addresses, address{port: netip.AddrPortFrom(network.Addr(), 0)})
	}
	return addresses, networks, err
}

// attachment is an address of one of this host's interfaces.
type attachment struct {
	name    string
	network netip.Prefix
}

func (a attachment) String() string { return a.name + " " + a.network.String() }

func hostAttachments() ([]attachment, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var attached []attachment
	for _, device := range interfaces {
		if device.Flags&net.FlagUp == 0 {
			continue
		}
		addresses, err := device.Addrs()
		if err != nil {
			return nil, err
		}
		for _, a := range addresses {
			if network, err := netip.ParsePrefix(a.String()); err == nil && !network.Addr().IsLinkLocalUnicast() {
				attached = append(attached, attachment{device.Name, network})
			}
		}
	}
	// Each interface's IPv4 address comes before any IPv6 one, so that a long list loses no interface.
	slices.SortStableFunc(attached, func(a, b attachment) int {
		return cmp.Compare(a.network.Addr().BitLen(), b.network.Addr().BitLen())
	})
	return attached, nil
}

// chooseNetworks applies SHMEM_INTERFACES, keeping its order.
func chooseNetworks(attached []attachment, setting string) ([]netip.Prefix, error) {
	var chosen []netip.Prefix
	choose := func(wanted func(attachment) bool) {
		for _, a := range attached {
			if wanted(a) && !slices.Contains(chosen, a.network) {
				chosen = append(chosen, a.network)
			}
		}
	}
	entries := strings.Fields(strings.ReplaceAll(setting, ",", " "))
	for _, entry := range entries {
		subnet, _ := netip.ParsePrefix(entry) // the zero prefix contains nothing
		choose(func(a attachment) bool {
			return strings.EqualFold(a.name, entry) || a.network.Addr().String() == entry || subnet.Contains(a.network.Addr())
		})
	}
	if len(entries) == 0 {
		choose(func(a attachment) bool { return !a.network.Addr().IsLoopback() })
	}
	if len(chosen) > 0 {
		return chosen, nil
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("this host has no network address for other hosts to reach, only %v. "+
			"Bring an interface up, or set SHMEM_INTERFACES=lo if all PEs run on this machine", attached)
	}
	return nil, fmt.Errorf("SHMEM_INTERFACES=%q matches no interface that is up. Choose from %v", setting, attached)
}

// preferNear orders a peer's addresses: those on one of our networks first. Those that this host has too come last,
// since on another host, such as a container bridge's address, they lead back here.
func preferNear(addresses []address, networks []netip.Prefix) {
	distance := func(a address) int {
		switch ip := a.port.Addr(); {
		case slices.ContainsFunc(networks, func(n netip.Prefix) bool { return n.Addr() == ip }):
			return 2
		case slices.ContainsFunc(networks, func(n netip.Prefix) bool { return n.Contains(ip) }):
			return 0
		}
		return 1
	}
	slices.SortStableFunc(addresses, func(a, b address) int { return cmp.Compare(distance(a), distance(b)) })
}
