# The commit's tag, or else a version that sorts by its time.
VERSION ?= $(shell git describe --tags --exact-match 2>/dev/null || \
	TZ=UTC git log -1 --format='0.0.0-%cd.g%h' --date=format-local:%Y%m%d%H%M%S)

.PHONY: dist test-deploy prometheusrule

dist:
	hack/dist.sh '$(VERSION:v%=%)' dist

test-deploy: node
	@hack/packages buildah ca-certificates debootstrap git qemu-user
	go test -tags deploy -count=1 -timeout 40m -parallel 3 $(E2E_FLAGS) ./e2e/deploy

prometheusrule:
	hack/prometheusrule.sh >deploy/kubernetes/overlays/monitoring/prometheusrule.yaml
