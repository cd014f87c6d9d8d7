.PHONY: chaos

# CHAOS_FLAGS can change the run, as in CHAOS_FLAGS='-seed 7 -actions 500'.
chaos: node
	go test -tags e2e -count=1 -timeout 2h -v ./e2e/chaos -args -containers 50 -actions 2000 $(CHAOS_FLAGS)
