# make test-rdma runs UCX on verbs, in a virtual machine with a Soft-RoCE device. RUN selects tests, as go test -run does.
.PHONY: test-rdma
test-rdma: all
	$(GO_TEST) ./tests/rdma -rdma -v -run '$(value RUN)'
