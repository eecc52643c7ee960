# All that the library borrows from Go's insides. A new release may drop any of it without an error, so each item has
# a test of its effect. They are in tests/guest unless a folder is named.
#
#   What                             Where            Test
#   GOEXPERIMENT                     here             TestRuntime/heap_is_low
#   runtime.godebugDefault           here             TestRuntime/{stack_stays_large,no_preemption_signals,no_huge_pages}
#   The edit of runtime.sigtable     patch/           TestRuntime/threads_block_signals
#   The first thread is the monitor  scheduling.c     TestRuntime/monitor_seldom_wakes
#   The edit of aarch64's prologues  patch/           TestSignalAtAnyInstruction, as .ci/aarch64 runs it
#   The edit of aarch64's getfp      patch/           the same
#   A goroutine stack that has grown stack/           TestRuntime/stack_stays_large, and TestGrownStackDoesNotMove in stack/
#   --wrap=x_cgo_sys_thread_create   guest.c          TestRuntime/runtime_starts_late
#   --wrap=x_cgo_getstackbound       guest.c          TestStacks/migrating_fibers
#   --wrap=x_cgo_mmap                impl/limits      TestUsualLimits
#   --wrap=x_cgo_thread_start        impl/limits      TestThreadsRunOutLater in impl/limits
#   --wrap=x_cgo_init                impl/limits      the same; with only one of the two, no thread starts
#   runtime.findObject               impl/pages       TestOnlyGosMemoryBelongsToGo in impl/pages
#
# impl/limits lies outside this folder because the commands link it too, and impl/pages because a transport needs it.

# To add a release, pass .ci/run with it. Then name it in the Spack recipe, docs/install.md and README.md.
TESTED_GO := 1.26

# Go's randomly placed heap would lie among Ascend's device addresses, from 16 to 24 TiB, in one run of eight.
export GOEXPERIMENT := norandomizedheapbase64

# A program's signal handlers may run on a goroutine's stack, so stacks must not shrink and Go must send no signals.
# Those stacks are large and barely used, so they get no huge pages.
RUNTIME_LDFLAGS := -X=runtime.godebugDefault=gcshrinkstackoff=1,asyncpreemptoff=1,disablethp=1

PATCH_RUNTIME = $(GO_HOST) run -trimpath -buildvcs=false ./capi/guest/patch

# Recipes expand REQUIRE_TESTED_GO, so make needs no Go when there is nothing to build. If Go cannot name its
# release, the recipe's own call of it says why.
GO_RELEASE = $(firstword $(shell GOEXPERIMENT= $(GO) env GOVERSION 2>/dev/null))
UNTESTED_GO = $(if $(filter 1,$(ALLOW_UNTESTED_GO)),,$(filter-out $(addsuffix .%,$(addprefix go,$(TESTED_GO))),$(GO_RELEASE)))
REQUIRE_TESTED_GO = $(if $(UNTESTED_GO),$(error goshmem depends on the insides of Go's runtime and was tested with \
	Go $(TESTED_GO), not with $(GO_RELEASE). Name a tested one with make GO=/path/to/go, or build with \
	make ALLOW_UNTESTED_GO=1 and then run make test))

# For scripts that run Go themselves and want to share the build's cache.
.PHONY: print-goexperiment
print-goexperiment:
	@echo $(GOEXPERIMENT)
