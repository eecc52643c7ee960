# make bench BENCH=--help lists the options.
.PHONY: bench
bench: all
	$(GO_HOST) run -trimpath -buildvcs=false ./tests/bench --prefix $(BUILD) --out $(BUILD)/bench $(BENCH)
