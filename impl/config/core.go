package config

import "time"

// Core holds the settings of memory, output and collectives.
type Core struct {
	SymmetricSize Size          `env:"SHMEM_SYMMETRIC_SIZE" twin:"SMA_SYMMETRIC_SIZE" help:"Size of each PE's symmetric heap, such as 512m or 1.5g. Unset or 0, the heap can grow to the host's memory. Its size costs no memory."`
	HugePages     string        `env:"SHMEM_HUGE_PAGES" default:"auto" choices:"auto always never" help:"When the library puts blocks of the heap on 2 MiB pages, which commits their memory. With auto it does so at once for the first 64 MiB, for shmem_calloc up to a quarter of the host's memory, and otherwise as the program uses the blocks. With always it does so for every block as it is allocated, and with never it leaves huge pages to the kernel."`
	Globals       string        `env:"SHMEM_GLOBALS" default:"shared" choices:"shared private none" help:"How other PEs reach the program's global variables. With shared they map them, and reading an untouched array commits its pages. With private the variables stay in place and their owner serves them, which is slower. With none they are not symmetric. Set it before the program starts."`
	Version       Present       `env:"SHMEM_VERSION" twin:"SMA_VERSION" help:"Set to anything to print the library's version at start-up."`
	Info          Present       `env:"SHMEM_INFO" twin:"SMA_INFO" help:"Set to anything to print the settings and the routes between PEs at start-up, and at the end how much of the heap was on huge pages."`
	Debug         Present       `env:"SHMEM_DEBUG" twin:"SMA_DEBUG" help:"Set to anything to log each PE's start, end, allocations and teams."`
	ReportVersion string        `env:"SHMEM_REPORT_VERSION" default:"1.6" choices:"1.6 1.5" help:"The specification version that shmem_info_get_version reports, for programs that insist on 1.5."`
	Algorithm     string        `env:"SHMEM_COLLECTIVE_ALGORITHM" default:"auto" choices:"auto inline direct" help:"Forces how collectives move data: inline carries it with the arrival flags, direct moves it between the PEs' buffers. With auto the size decides."`
	SubgroupSize  int           `env:"SHMEM_COLLECTIVE_CELL" default:"16" range:"1" help:"How many PEs of a host read each other's arrival flags in one step. Larger teams add a logarithmic stage between such subgroups; 1 forces that stage alone."`
	Timeout       time.Duration `env:"SHMEM_TIMEOUT" help:"Seconds after which a wait fails, with a report of what every PE is doing. Unset or 0, waits have no limit."`
}
