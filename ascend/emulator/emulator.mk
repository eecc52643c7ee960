# The stand-in for the Ascend runtime, laid out like a CANN installation.
BUILD ?= build
EMULATOR_SOURCES := $(wildcard ascend/emulator/src/*.c)
EMULATOR_HEADERS := $(wildcard ascend/emulator/include/acl/*.h)

.PHONY: emulator
emulator: $(BUILD)/emulator/lib64/libascendcl.so $(EMULATOR_HEADERS:ascend/%=$(BUILD)/%)

$(BUILD)/emulator/lib64/libacl_rt.so: $(EMULATOR_SOURCES) $(EMULATOR_HEADERS) ascend/emulator/src/internal.h
	@mkdir -p $(@D)
	$(CC) -std=gnu11 -D_GNU_SOURCE -O2 -ftree-vectorize -g -Wall -Wextra -Werror -fPIC -fvisibility=hidden -pthread \
		-Iascend/emulator/include -shared -Wl,-soname,libacl_rt.so,-z,defs,-z,nodelete,-z,separate-code -o $@ $(EMULATOR_SOURCES) -ldl

$(BUILD)/emulator/lib64/libascendcl.so: $(BUILD)/emulator/lib64/libacl_rt.so
	ln -sf libacl_rt.so $@

$(BUILD)/emulator/include/acl/%.h: ascend/emulator/include/acl/%.h
	install -D -m 644 $< $@

# make test uses the emulator's default release, 9.1. This repeats the tests that drive NPUs for the others.
.PHONY: test-cann-releases
test-cann-releases: all
	for release in 8.5 9.0; do \
		export ACLEMU_RELEASE=$$release; \
		$(GO_TEST) ./ascend ./cmd/shmem-info ./tests/ascend || exit; \
		$(GO_TEST) ./tests/devices ./tests/openshmem-suite -run 'TestDeviceMemory/ascend|TestEmulatedDeviceHeap|TestModel/device' || exit; \
	done
