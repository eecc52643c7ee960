package config

// Device holds the settings of accelerators.
type Device struct {
	RuntimeHome    string `env:"ASCEND_HOME_PATH" help:"The CANN installation, whose lib64 holds the runtime. Unset, the loader's path is searched."`
	DeviceSharing  string `env:"SHMEM_DEVICE_SHARING" default:"auto" choices:"auto vmm ipc none" help:"How PEs map each other's device heaps: by the runtime's virtual memory calls, by its IPC keys or handles, or not at all, so that data takes the network. With auto, the first that works."`
	DeviceStreams  int    `env:"SHMEM_DEVICE_STREAMS" default:"16" range:"1 256" help:"How many streams a context spreads its peers over. All contexts of a PE share twice as many, and on a GPU at most 4."`
	DeviceChunk    Size   `env:"SHMEM_DEVICE_CHUNK" default:"2m" range:"4k 1g" help:"Size of each of the two pinned buffers through which a stream moves host data."`
	GPUHeapSize    Size   `env:"NVSHMEM_SYMMETRIC_SIZE" default:"1g" help:"Size of a GPU's symmetric heap where it cannot grow: with SHMEM_DEVICE_SHARING=ipc, or without virtual memory management. Any other grows on demand to all of the GPU's memory, whatever this says."`
	DeviceHeapSize Size   `env:"SHMEM_DEVICE_HEAP_SIZE" default:"1g" range:"2m 1t" help:"Size of the heap of shmemx_device_malloc where it cannot grow: on an NPU, with SHMEM_DEVICE_SHARING=ipc, or without virtual memory management."`
	CycleProfilePE int    `env:"SHMEM_CYCLE_PROF_PE" default:"-1" help:"The PE whose kernels get a buffer for cycle counts, which aclshmemx_get_prof reads back. With -1, none."`
	InstancePorts  string `env:"SHMEM_INSTANCE_PORT_RANGE" help:"Ports as first:last. An aclshmem instance other than 0 whose ip_port has port 0 meets at first plus its id."`
	LogLevel       string `env:"SHMEM_LOG_LEVEL" choices:"DEBUG INFO WARN ERROR FATAL" help:"The lightest messages of the aclshmem routines that are shown, whatever aclshmemx_set_log_level asks. With neither, it is WARN."`
	LogToStdout    bool   `env:"SHMEM_LOG_TO_STDOUT" help:"With 1, those messages go to standard output instead of standard error."`
	LogFolder      string `env:"SHMEM_LOG_PATH" help:"A folder in which each process appends those messages to aclshmem_PID.log instead."`
}
