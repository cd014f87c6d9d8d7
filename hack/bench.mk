.PHONY: bench

# BENCH_FLAGS can choose a part, as in BENCH_FLAGS='-parts peers -contenders restartd,podman'.
bench: node
	@hack/packages podman libdevmapper1.02.1 libsystemd0
	go run ./e2e/bench $(BENCH_FLAGS)
