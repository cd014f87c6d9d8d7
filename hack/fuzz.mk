FUZZ_TIME ?= 20s

.PHONY: fuzz mutants

fuzz:
	for target in restart:Policy restart:Codes store:Setting store:State; do \
		go test ./$${target%:*} -run '^$$' -fuzz "Fuzz$${target#*:}" -fuzztime $(FUZZ_TIME) || exit; \
	done

mutants:
	hack/mutate
