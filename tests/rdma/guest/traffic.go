package guest

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
)

// Traffic is what the device has carried.
type Traffic struct {
	Sends  int // two-sided messages, which UCX's active messages are
	Writes int // packets of RDMA writes, of at most 4 KiB
	Reads  int // requests of RDMA reads, of any length
}

func (t Traffic) since(earlier Traffic) Traffic {
	return Traffic{Sends: t.Sends - earlier.Sends, Writes: t.Writes - earlier.Writes, Reads: t.Reads - earlier.Reads}
}

func readTraffic() (Traffic, error) {
	const remoteWrite, remoteRead = 2, 4 // the kernel's ib_access_flags
	sends, err := os.ReadFile("/sys/class/infiniband/rxe0/ports/1/hw_counters/rdma_sends")
	if err != nil {
		return Traffic{}, err
	}
	histogram, err := os.ReadFile("/sys/kernel/tracing/events/rxe/key_check/hist")
	if err != nil {
		return Traffic{}, err
	}
	traffic := Traffic{Writes: keyChecks(histogram, remoteWrite), Reads: keyChecks(histogram, remoteRead)}
	_, err = fmt.Sscan(string(sends), &traffic.Sends)
	return traffic, err
}

// keyChecks reads a row of the histogram that init.sh set up.
func keyChecks(histogram []byte, access int) int {
	row := regexp.MustCompile(fmt.Sprintf(`access: +%d } hitcount: +(\d+)`, access)).FindSubmatch(histogram)
	if row == nil {
		return 0
	}
	count, _ := strconv.Atoi(string(row[1])) // the pattern admits only digits
	return count
}
