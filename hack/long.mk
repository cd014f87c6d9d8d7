.PHONY: test-long

# 200 races with rm, and the network's tests with nerdctl 2.0 and 1.7, which take a few minutes to build.
test-long: node
	go test -tags e2e,long -count=1 -timeout 30m -run 'OlderNerdctl|RemovalIsFinal$$' ./e2e -args -removals 200
