# The scripts read their paths from the environment, so that no character in one needs quoting here.
install uninstall: export PREFIX ?= /usr/local
ifeq ($(origin prefix),command line) # GNU's spelling
install uninstall: export PREFIX = $(prefix)
endif
NFPM ?= $(GO_HOST) run -trimpath github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.45.2

include packaging/cann.mk
include packaging/nvshmem.mk

.PHONY: install uninstall package

install: all
	@packaging/install.sh $(BUILD)

uninstall: all
	@packaging/uninstall.sh $(BUILD)

package: all
	@GO="$(GO)" packaging/package.sh $(BUILD) $(NFPM)
