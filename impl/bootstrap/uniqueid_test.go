package bootstrap

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/config"
)

func TestAnIDForLoopbackOpensNoPort(t *testing.T) {
	var ids IDs
	defer ids.Close()
	portFor := func(settings config.Launch, host string) uint16 {
		id, err := ids.NewUniqueIDForHost(settings, host)
		require.NoError(t, err)
		decoded, err := decodeUniqueID(id)
		require.NoError(t, err)
		ids.Discard(id)
		return decoded.head.Port
	}
	for _, host := range []string{"localhost", "127.0.0.1", "::1", "[::1]"} {
		assert.Zero(t, portFor(config.Launch{}, host), host)
	}
	assert.NotZero(t, portFor(config.Launch{IDInterface: "lo"}, "localhost"))
	assert.Empty(t, ids.waiting)
	for _, host := range []string{"", "node0", "10.0.0.1"} {
		assert.False(t, namesLoopback(host), host)
	}
}

func TestTheHostsAddressFitsIntoTheID(t *testing.T) {
	id := randomUniqueID()
	for i := range byte(40) {
		id.addresses = append(id.addresses, netip.AddrFrom4([4]byte{10, 0, i, 1}))
	}
	id.prefer("10.0.39.1")
	decoded, err := decodeUniqueID(id.encode())
	require.NoError(t, err)
	require.Len(t, decoded.addresses, 18)
	assert.Equal(t, "10.0.39.1", decoded.addresses[0].String())
	assert.Equal(t, "10.0.0.1", decoded.addresses[1].String())
}
