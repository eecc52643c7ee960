package ascend

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// placesOf lists the named fields of a structure as name@offset, and then its size.
func placesOf[T any]() (places []string) {
	structure := reflect.TypeFor[T]()
	for field := range structure.Fields() {
		if field.Name != "_" {
			places = append(places, fmt.Sprint(field.Name, "@", field.Offset))
		}
	}
	return append(places, fmt.Sprint(structure.Size()))
}

// The numbers are a C++ compiler's, for the headers of CANN SHMEM 643bfb73 and, for its profile, of release 1.5.1.
func TestLayoutIsThatOfTheDeviceHeaders(t *testing.T) {
	assert.Equal(t, strings.Fields(`version@0 myPE@4 pes@8 heapBase@16 peerBases@32 topology@80 heapSize@16464 teams@16472
		syncPool@32856 syncCounter@32864 coreSyncPool@32872 coreSyncCounter@32880 initialised@32888 created@32889
		engines@32896 profileOfRelease15@32960 profile@32976 signal@32984 32992`), placesOf[deviceState]())
	assert.Equal(t, strings.Fields("myPE@0 start@4 stride@8 size@12 index@16 toWorld@88 fromWorld@65624 131160"), placesOf[teamState]())
	assert.Equal(t, strings.Fields("Offset@0 Size@8 SyncID@12 16"), placesOf[EngineConfig]())
	assert.Equal(t, strings.Fields("id@0 rank@4 ranks@8 stateSize@12 heapSize@16 32"), placesOf[entityRecord]())
	assert.Equal(t, []uintptr{0x17FFBE000080, 0x17FFBE00FF80}, []uintptr{recordAddress(0), recordAddress(510)})
	assert.Equal(t, []uintptr{0x17FFBE010000, 0x17FFBFFF0000}, []uintptr{stateAddress(0), stateAddress(510)})
}
