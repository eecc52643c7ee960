# make gpu-check writes a folder to copy to a GPU host, where its script run tests this build.
# NVCC names the compiler, and CUDA_ARCH the host's GPU. With EMULATE_GPU=1 the folder runs on the emulator instead.
CUDA_ARCH ?= sm_90
GPU_CHECK := $(BUILD)/gpu-check
GPU_OBJECTS := $(BUILD)/gpu-check-objects/$(if $(EMULATE_GPU),emulated,$(CUDA_ARCH))
GPU_PROGRAMS := tests/gpu/programs
GPU_CC = $(if $(filter-out file undefined,$(origin NVCC)),SHMEM_NVCC="$(NVCC)") $(BUILD)/bin/shmemcc \
	-std=c++17 $(if $(EMULATE_GPU),--emulate-gpu -O0,-O2 -arch=$(CUDA_ARCH))
GPU_LINK = $(GPU_CC) -Wl,-s
GPU_HEADERS := $(shell find $(GPU_PROGRAMS) cuda/include -type f \( -name '*.h' -o -name '*.cuh' \))

# In the order of their cases, the simplest first.
ROUTINE_FILES := main elements queries memory transfers transfer_calls atomics waits kernels barriers streams \
	collectives collective_calls threads driver
STARTUP_FILES := $(addprefix $(GPU_PROGRAMS)/startup/,main.cu second_file.cu)
GPU_EXAMPLES := $(patsubst examples/%.cu,%,$(wildcard examples/*.cu))
GPU_BUILT := $(addprefix $(GPU_OBJECTS)/,routines startup startup-rdc mistakes devices bench $(GPU_EXAMPLES)) \
	$(if $(EMULATE_GPU),,$(GPU_OBJECTS)/module.ptx)

.PHONY: gpu-check
gpu-check: all $(GPU_BUILT)
	rm -rf $(GPU_CHECK)
	install -D tests/gpu/run $(GPU_CHECK)/run
	install -D -m 644 tests/gpu/table.awk $(GPU_CHECK)/table.awk
	install -D -t $(GPU_CHECK)/bin $(GPU_BUILT) $(BUILD)/bin/shmemrun
	install -D -t $(GPU_CHECK)/lib $(BUILD)/lib/$(SONAME)
	install -D -t $(GPU_CHECK)/lib/goshmem/nvshmem/lib $(BUILD)/lib/goshmem/nvshmem/lib/libnvshmem_host.so.3
	install -D -m 644 -t $(GPU_CHECK)/src $(addprefix $(GPU_PROGRAMS)/,bench.cu support.h unique_id.h)
	$(if $(EMULATE_GPU),cp -r $(BUILD)/lib/goshmem/gpu-emulator $(GPU_CHECK)/lib/goshmem)
	CGO_ENABLED=1 CC="$(CC)" $(GO) test -c -trimpath -buildvcs=false -ldflags='-s -w' -o $(GPU_CHECK)/bin/contract ./cuda
	strip --strip-debug $(GPU_CHECK)/bin/shmemrun $(GPU_CHECK)/lib/$(SONAME)
	@du -sh $(GPU_CHECK)

# Without -rdc, ptxas takes six times as long over their thousands of calls.
$(GPU_OBJECTS)/%.o: $(GPU_PROGRAMS)/routines/%.cu $(GPU_HEADERS) | all
	@mkdir -p $(@D)
	$(GPU_CC) -rdc=true -c $< -o $@

$(GPU_OBJECTS)/routines: $(ROUTINE_FILES:%=$(GPU_OBJECTS)/%.o)
	$(GPU_LINK) -rdc=true $^ -ldl -o $@

$(GPU_OBJECTS)/module.ptx: $(GPU_PROGRAMS)/module.cu $(GPU_HEADERS) | all
	@mkdir -p $(@D)
	$(GPU_CC) -rdc=false -ptx $< -o $@

$(GPU_OBJECTS)/startup $(GPU_OBJECTS)/startup-rdc: $(STARTUP_FILES) $(GPU_PROGRAMS)/startup/host_only.c $(GPU_HEADERS) | all
	@mkdir -p $(@D)
	$(GPU_LINK) -rdc=$(if $(filter %-rdc,$@),true,false) $(filter %.cu %.c,$^) -o $@

$(GPU_OBJECTS)/devices: tests/devices/programs/cuda.cu $(wildcard tests/devices/programs/*.h) $(GPU_HEADERS) | all
	@mkdir -p $(@D)
	$(GPU_LINK) $< -o $@

# NVSHMEM needs -rdc, so both builds of the benchmark have it.
$(GPU_OBJECTS)/bench: GPU_LINK += -rdc=true
$(GPU_OBJECTS)/mistakes $(GPU_OBJECTS)/bench: $(GPU_OBJECTS)/%: $(GPU_PROGRAMS)/%.cu $(GPU_HEADERS) | all
	@mkdir -p $(@D)
	$(GPU_LINK) $< -o $@

$(GPU_EXAMPLES:%=$(GPU_OBJECTS)/%): $(GPU_OBJECTS)/%: examples/%.cu $(GPU_HEADERS) | all
	@mkdir -p $(@D)
	$(GPU_LINK) $< -o $@
