package main

import (
	"fmt"
	"strconv"
)

// mode is a way to run the PEs.
type mode struct {
	name, title string
	pes         int
	transport   string // ours, if forced
	tls, btl    string // the transports of UCX and of Open MPI
}

func (m mode) String() string { return m.name }

var modes = []mode{
	{"host", "2 PEs on one host", 2, "", "self,sm", "self,vader"},
	{"crowded", "8 PEs on one host", 8, "", "self,sm", "self,vader"},
	{"tcp", "2 PEs over TCP on loopback", 2, "tcp", "self,tcp", "self,tcp"},
	{"ucx", "2 PEs over UCX's TCP on loopback", 2, "ucx", "self,tcp", "self,tcp"},
}

// row is one figure. Its program says what the size and the figure mean; lower is always better.
type row struct {
	operation string
	size      int
}

// startup is the wall time of a job that only starts and ends.
var startup = row{operation: "startup"}

// memcpy is the operation that calls no library: the limit for one core that moves bytes.
const memcpy = "memcpy"

func (r row) String() string {
	if r.size == 0 {
		return r.operation
	}
	count, power := inPowersOf1024(r.size)
	return r.operation + "_" + strconv.Itoa(count) + []string{"", "k", "m"}[power]
}

func inPowersOf1024(size int) (count, power int) {
	for count = size; count%1024 == 0 && power < 2; power++ {
		count /= 1024
	}
	return count, power
}

func formatBytes(size int) string {
	count, power := inPowersOf1024(size)
	return fmt.Sprintf("%d %s", count, []string{"B", "KiB", "MiB"}[power])
}

// part is a set of rows that one program measures.
type part struct {
	name, program string
	rows          func(options) []row
	table         func(*trial) string
	plots         []quantity

	everyMode bool
	oneRound  bool
	oursAlone bool
	brief     bool     // has so many rows that its batches are a quarter as long
	launch    []string // options of the launcher
	peerFlags []string // of the peer's compiler
	peerEnv   []string
}

func (p part) String() string { return p.name }

const (
	kib = 1 << 10
	mib = 1 << 20

	manyThreads = 4
)

var parts = []part{
	{name: "table", program: "standard", rows: tableRows, table: meanTable, everyMode: true},
	{
		name: "training", program: "training", table: timeTable, peerFlags: []string{"-DWITH_MPI"},
		rows: func(options) []row { return []row{{"reduce_scatter", 4 * mib}, {"alltoallv", 4 * mib}} },
	},
	{name: "messages", program: "messages", rows: messageRows, table: timeTable, oursAlone: true, everyMode: true},
	{
		name: "threads", program: "threads", table: threadTable, oursAlone: true, launch: []string{"--bind-to", "none"},
		rows: func(options) []row {
			return []row{{"p", 1}, {"p", manyThreads}, {"fetch_add", 1}, {"fetch_add", manyThreads}}
		},
	},
	{
		name: "idle", program: "idle", table: idleTable, oneRound: true, everyMode: true,
		rows: func(o options) []row { return []row{{"idle", int(o.wait.Milliseconds())}} },
	},
	{
		name: "sweep", program: "standard", rows: sweepRows, table: timeTable, plots: []quantity{latency, bandwidth},
		brief: true, peerEnv: []string{"SHMEM_SYMMETRIC_HEAP_SIZE=1G"},
	},
}

func tableRows(options) []row {
	return []row{
		startup,
		{"p_heap", 0}, {"p_global", 0}, {"g_heap", 0}, {"g_global", 0}, {"fetch_add_heap", 0}, {"fetch_add_global", 0},
		{"put_quiet", 8}, {"put_quiet", 4 * kib}, {"put_quiet", mib}, {"put_quiet", 16 * mib}, {"get", mib},
		{memcpy, mib}, {memcpy, 16 * mib}, {"iput", 8 * kib},
		{"ping_pong", 0}, {"random_add", 0}, {"lock_unlock", 0}, {"barrier", 0},
		{"sum_float", 4}, {"sum_float", 64 * kib}, {"sum_float", 4 * mib}, {"broadcast_sync", 8}, {"broadcast_sync", mib},
		{"fcollect", 8}, {"fcollect", 256 * kib}, {"alltoall", 8}, {"alltoall", 256 * kib}, {"malloc_free", 4 * kib},
	}
}

func messageRows(options) []row {
	return []row{
		{"send", 4}, {"send_nb", 4}, {"send", 16 * kib}, {"send", 64 * kib}, {"send", 4 * mib}, {"send_nb", 4 * mib}, {"send_symmetric", 4 * mib},
	}
}

const smallestSwept, largestSwept = 8, 64 * mib

// swept lists the operations that get a panel in each plot.
var swept = []struct{ operation, title string }{
	{"put_quiet", "put and quiet"}, {"get", "get"}, {"sum_float", "sum of floats"}, {"broadcast_sync", "broadcast and sync"},
}

func sweepRows(options) (rows []row) {
	add := func(operation string) {
		for size := smallestSwept; size <= largestSwept; size *= 2 {
			rows = append(rows, row{operation, size})
		}
	}
	add(memcpy)
	for _, s := range swept {
		add(s.operation)
	}
	return rows
}
