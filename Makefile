# make writes $(BUILD)/{bin,lib,include,share}, laid out like an installed prefix. To cross-build, set CC and GOARCH.
BUILD ?= build
GO ?= go
ifeq ($(origin CC),default)
CC := gcc
endif

SONAME := libshmem.so.1
WRAPPER_NAMES := shmemc++ shmemcxx shmemCC shmemfort oshcc oshc++ oshcxx oshCC oshfort
GO_BUILD = $(REQUIRE_TESTED_GO)CC="$(CC)" $(GO) build -trimpath -buildvcs=false
GO_HOST = $(REQUIRE_TESTED_GO)env -u GOARCH -u CC $(GO)
HEADERS := $(shell find include -name '*.h')
LIBRARY_SOURCES := go.mod Makefile capi/exports.map $(HEADERS) \
	$(shell find capi impl ascend cuda -type f ! -name '*_test.go' ! -path '*/testdata/*' ! -path '*/emulator/*' ! -path 'capi/gen/*')

LIBRARY_LDFLAGS = $(RUNTIME_LDFLAGS) \
	-extldflags \"'-Wl,-soname,$(SONAME),--version-script=$(CURDIR)/capi/exports.map,--unresolved-symbols=report-all,-z,defs'\"

.PHONY: all commands demo test generate clean
all: $(BUILD)/lib/libshmem.so $(HEADERS:%=$(BUILD)/%) commands manual emulator $(BUILD)/lib/goshmem/emulator

include capi/guest/runtime.mk
include ascend/emulator/emulator.mk
include cuda/emulator/emulator.mk
include cuda/cuda.mk
include tests/bench/bench.mk
include tests/gpu/gpu-check.mk
include tests/rdma/rdma.mk
include packaging/manual.mk
include packaging/packaging.mk
include packaging/python.mk

$(BUILD)/lib/$(SONAME): $(LIBRARY_SOURCES)
	CGO_ENABLED=1 $(GO_BUILD) -buildmode=c-shared -ldflags="$(LIBRARY_LDFLAGS)" -o $(BUILD)/tmp/libshmem.so ./capi
	$(PATCH_RUNTIME) $(BUILD)/tmp/libshmem.so
	@mkdir -p $(@D)
	mv $(BUILD)/tmp/libshmem.so $@
	@rm -r $(BUILD)/tmp

$(BUILD)/lib/libshmem.so: $(BUILD)/lib/$(SONAME)
	ln -sf $(SONAME) $@

$(BUILD)/include/%.h: include/%.h
	@install -D -m 644 $< $@

$(BUILD)/lib/goshmem/emulator: | emulator
	@mkdir -p $(@D)
	ln -sfn ../../emulator $@

# A file is the target, so that sudo make install, with no go in its PATH, finds nothing to build.
commands: $(BUILD)/bin/shmemrun
$(BUILD)/bin/shmemrun: $(LIBRARY_SOURCES) $(shell find cmd cuda/emulator/rewrite -name '*.go' ! -name '*_test.go')
	CGO_ENABLED=1 $(GO_BUILD) -o $(BUILD)/bin/ ./cmd/...
	@ln -sf shmemrun $(BUILD)/bin/oshrun
	@for name in $(WRAPPER_NAMES); do ln -sf shmemcc $(BUILD)/bin/$$name; done
	@touch $@

demo: all
	$(BUILD)/bin/shmemcc -O2 examples/stencil.c -o $(BUILD)/stencil
	$(BUILD)/bin/shmemrun -np 8 $(BUILD)/stencil

# The packages under tests only drive built programs, so the race detector would find nothing there. A package without
# tests is left out, or its C would be compiled again. RACE= turns the detector off.
RACE ?= -race
GO_TEST = $(GO) test -trimpath -buildvcs=false -count=1 -timeout 14m
UNIT_TESTED = $$($(GO) list -buildvcs=false -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./... | grep -v '^goshmem/tests/')
test: all
	$(GO_TEST) $(RACE) $(UNIT_TESTED); status=$$?; $(GO_TEST) ./tests/... && exit $$status

generate:
	$(GO_HOST) run ./capi/gen
	$(GO_HOST) run ./impl/config/gen

clean:
	rm -rf $(BUILD)
