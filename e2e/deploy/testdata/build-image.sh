#!/bin/bash
# Builds the Dockerfile with no registry and no network, and writes an OCI archive.
# Usage: build-image.sh CHECKOUT GOROOT GOMODCACHE GOCACHE ARCH VERSION ARCHIVE
set -euo pipefail
checkout=$1 goroot=$2 gomodcache=$3 gocache=$4 arch=$5 version=$6 archive=$7
export BUILDAH_ISOLATION=chroot TMPDIR=/var/tmp

platform=linux/$arch
[[ $arch != arm ]] || platform+=/v7

# Stands in for the golang image, with the host's Go and caches mounted below.
# It claims the target's architecture, because old buildah asks for that
# despite --platform=$BUILDPLATFORM.
base=$(buildah from scratch)
root=$(buildah mount "$base")
mkdir -p "$root"/{bin,tmp}
cp /bin/busybox "$root/bin/sh"
install -D {,"$root"}/etc/ssl/certs/ca-certificates.crt
buildah config --arch "$arch" --env PATH=/bin:/host/go/bin --env HOME=/root --env GOTOOLCHAIN=local \
	--env GOPROXY=off --env GOMODCACHE=/host/modules --env GOCACHE=/host/cache "$base"
buildah commit --quiet --rm "$base" "golang-stand-in:$arch"

buildah build --pull-never --platform "$platform" --tag restartd:local \
	--build-arg "GO_IMAGE=localhost/golang-stand-in:$arch" --build-arg "VERSION=$version" \
	--volume "$goroot:/host/go:ro" --volume "$gomodcache:/host/modules:ro" --volume "$gocache:/host/cache" \
	"$checkout"
buildah push --quiet localhost/restartd:local "oci-archive:$archive:localhost/restartd:local"
