# The services of docs/examples/shop, from Debian's packages.
.PHONY: shop-services

e2e: shop-services

shop-services: root
	@hack/packages libatomic1 libjemalloc2 liblzf1 libsystemd0
	@hack/tool redis-tools-debian >/dev/null
