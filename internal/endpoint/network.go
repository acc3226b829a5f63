package endpoint

import (
	"fmt"
	"net/netip"
	"slices"
)

// ParseNetwork reads a network such as 10.0.0.0/8, or an IP address as a network of one. Each network has one
// result, however it is written.
func ParseNetwork(text string) (netip.Prefix, error) {
	network, err := netip.ParsePrefix(text)
	if address, notAddress := netip.ParseAddr(text); notAddress == nil {
		network = netip.PrefixFrom(address, address.BitLen())
	} else if err != nil {
		return network, fmt.Errorf("%.80q is neither an IP address nor a network such as 10.0.0.0/8", text)
	}
	if network = network.Masked(); network.Addr().Is4In6() {
		network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-96)
	}
	return network, nil
}

// Networks are a set of IP addresses.
type Networks []netip.Prefix

// NetworksOf reads texts that ParseNetwork has accepted.
func NetworksOf(texts []string) (networks Networks) {
	for _, text := range texts {
		network, _ := ParseNetwork(text)
		networks = append(networks, network)
	}
	return networks
}

// Contains also finds an IPv4 address in the form that an IPv6 socket gives it.
func (n Networks) Contains(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	return slices.ContainsFunc(n, func(network netip.Prefix) bool { return network.Contains(address) })
}
