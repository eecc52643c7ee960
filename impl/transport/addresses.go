package transport

import "goshmem/impl/diag"

// AddressBook holds the addresses that an engine has been given. The engine's lock guards it.
type AddressBook struct {
	size      int
	want      func(rank int)
	addresses map[int][]byte
}

// NewAddressBook makes an empty one.
func NewAddressBook(config Config) *AddressBook {
	return &AddressBook{size: config.Size, want: config.WantAddress, addresses: map[int][]byte{}}
}

// Add takes the arguments of SetPeers, if check accepts each address.
func (b *AddressBook) Add(first int, addresses [][]byte, check func(rank int, address []byte) error) error {
	if first+len(addresses) > b.size {
		return diag.Mismatch.Errorf("%d PEs gave their addresses, but the job has %d", first+len(addresses), b.size)
	}
	for i, address := range addresses {
		if err := check(first+i, address); err != nil {
			return err
		}
	}
	for i, address := range addresses {
		b.addresses[first+i] = address
	}
	return nil
}

// Find returns a PE's address, or else asks for it and returns nil.
func (b *AddressBook) Find(rank int) []byte {
	address := b.addresses[rank]
	if address == nil && len(b.addresses) > 0 {
		b.want(rank)
	}
	return address
}

// FindAll reports whether it has every address, and asks for those that it lacks.
func (b *AddressBook) FindAll() bool {
	if len(b.addresses) == b.size {
		return true
	}
	for rank := range b.size {
		b.Find(rank)
	}
	return false
}
