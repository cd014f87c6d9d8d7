#!/bin/sh
# Fills a directory with binaries, deb and rpm packages, and their checksums.
# Usage, from the repository's root: dist.sh VERSION DIRECTORY [amd64|arm64|arm]...
set -eu

version=$1
out=$2
shift 2
[ $# -gt 0 ] || set -- amd64 arm64 arm

nfpm=$(hack/tool nfpm)/nfpm
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
mkdir -p "$out"
rm -f "$out"/restartd[-_]* "$out/SHA256SUMS"

hack/build-release.sh "$(go env GOHOSTARCH)" "$version" "$staging/native"
for shell in bash zsh fish; do
	"$staging/native" completion "$shell" >"$staging/completion.$shell"
done

for goarch in "$@"; do
	case $goarch in
	arm) name=armv7 nfpm_arch=arm7 ;;
	*) name=$goarch nfpm_arch=$goarch ;;
	esac
	echo "building restartd $version for $name"
	hack/build-release.sh "$goarch" "$version" "$staging/restartd"
	cp "$staging/restartd" "$out/restartd-linux-$name"
	for format in deb rpm; do
		ARCH=$nfpm_arch VERSION=$version STAGING=$staging \
			"$nfpm" package --config deploy/packaging/nfpm.yaml --packager "$format" --target "$out"
	done
done

cd "$out"
sha256sum restartd[-_]* >SHA256SUMS
