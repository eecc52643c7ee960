# Programs of CANN SHMEM link with these two, and its Python package loads them by name. They are empty, since libshmem does their work.
CANN_LIBRARIES := $(BUILD)/lib/libshmem_utils.so $(BUILD)/lib/aclshmem_bootstrap_config_store.so

all: $(CANN_LIBRARIES)

$(CANN_LIBRARIES):
	@mkdir -p $(@D)
	$(CC) -shared -fPIC -x c /dev/null -o $@ -Wl,-soname,$(@F)
