# Targets of other topics are in hack/*.mk.
export CGO_ENABLED := 0

NODE_PACKAGES := busybox-static containernetworking-plugins e2fsprogs iproute2 iptables procps util-linux \
	gcc libc6-dev libseccomp-dev pkg-config

.PHONY: build lint unit e2e test demo root node
.NOTPARALLEL:

build:
	go build -o bin/restartd .

lint:
	dir=$$(hack/tool golangci-lint) && "$$dir/golangci-lint" run

# The race detector needs cgo.
unit:
	@hack/packages gcc libc6-dev
	CGO_ENABLED=1 go test -race ./...

# Only the packages that the tag adds tests to. The tests mostly wait, so more run at once than there are cores.
e2e: node
	@hack/packages rootlesskit slirp4netns uidmap libcrypt1 libpcre2-8-0 libssl3 zlib1g
	@hack/tool containerd-1.7 >/dev/null
	@hack/tool containerd-debian >/dev/null
	@hack/tool nginx-debian >/dev/null
	go test -tags e2e -count=1 -timeout 30m -parallel 6 $(E2E_FLAGS) \
		$$(grep -rlE '^//go:build e2e$$' --include='*_test.go' . | xargs -n1 dirname | sort -u)

test: root lint unit e2e

demo: node
	@echo "Building restartd and the demo"
	@go run ./e2e/demo

# All that a test node needs.
node: root
	@hack/packages $(NODE_PACKAGES)
	@hack/tool containerd >/dev/null
	@hack/tool runc >/dev/null
	@hack/tool cni-plugins >/dev/null

root:
	@test "$$(id -u)" = 0 || { echo "This runs real containers in private namespaces, which needs root. Use sudo, or 'go test ./...' for the unit tests alone." >&2; exit 1; }

include $(wildcard hack/*.mk)
