# In a checkout the package finds the build through this link, so that PYTHONPATH=python is all that Python needs.
# Other builds, such as those for another machine, leave it alone.
ifeq ($(BUILD),build)
$(BUILD)/lib/libshmem.so: | python/goshmem/prefix
endif

python/goshmem/prefix:
	@mkdir -p $(@D)
	@ln -sfn ../../build $@

PYTHON ?= python3
WHEEL_FOLDER ?= $(BUILD)/packages

.PHONY: wheel wheel-contents wheel-prefix print-wheel-platform

wheel: wheel-contents
	$(PYTHON) -m pip wheel --no-deps --no-build-isolation --check-build-dependencies --wheel-dir "$(WHEEL_FOLDER)" .

# setup.py asks for the rest.
wheel-contents: $(BUILD)/lib/libshmem.so $(CANN_LIBRARIES) $(HEADERS:%=$(BUILD)/%) commands

wheel-prefix: wheel-contents
	@GO="$(GO)" packaging/wheel-prefix.sh $(BUILD) "$(WHEEL_PREFIX)"

print-wheel-platform: wheel-contents
	@packaging/wheel-platform.sh $(BUILD)
