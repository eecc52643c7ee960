# In a checkout the package finds the build through this link, so that PYTHONPATH=python is all that Python needs.
# Other builds, such as those for another machine, leave it alone.
ifeq ($(BUILD),build)
$(BUILD)/lib/libshmem.so: | python/goshmem/prefix
endif

python/goshmem/prefix:
	@mkdir -p $(@D)
	@ln -sfn ../../build $@
